"""ELF files for the SPU: executables in and out, object files and archives in."""

from spulab.isa.linking.elf.executable import read_executable
from spulab.isa.linking.elf.structure import is_elf
from spulab.isa.linking.elf.writer import write_executable

__all__ = ["is_elf", "read_executable", "write_executable"]
