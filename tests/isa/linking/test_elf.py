import dataclasses
import struct

import pytest
from elftools.elf.elffile import ELFFile
from helpers import elf_files
from helpers.gnu_as import image

from spulab import Program, SpuError, assemble, load
from spulab.isa.linking.elf import read_executable, write_executable

FIRST_SEGMENT = 52


def changed(data, offset, form, value):
    data = bytearray(data)
    struct.pack_into(form, data, offset, value)
    return bytes(data)


@pytest.mark.parametrize(
    "source", [elf_files.SOURCE, "f: nop", "", ".data\nx: .byte 1", ".comm x,100", ".space 0x40000,1"]
)
def test_a_program_survives_a_round_trip(source):
    program = assemble(source)
    again = read_executable(write_executable(program), "a.elf")
    for field in ("segments", "symbols", "functions", "constants"):
        assert getattr(again, field) == getattr(program, field)
    assert again.entry == (program.entry or 0)


def test_a_program_put_together_by_hand_can_be_written():
    made = assemble(elf_files.SOURCE)
    program = Program(made.segments, made.symbols, made.entry, made.functions)
    again = read_executable(write_executable(program), "a.elf")
    assert (again.segments, again.symbols, again.functions) == (made.segments, made.symbols, made.functions)
    assert read_executable(write_executable(dataclasses.replace(made, entry=4)), "a.elf").entry == 4


def test_pyelftools_reads_what_we_write(tmp_path):
    (tmp_path / "a.elf").write_bytes(elf_files.executable())
    with (tmp_path / "a.elf").open("rb") as stream:
        file = ELFFile(stream)
        assert (file["e_machine"], file["e_type"], file["e_entry"]) == ("EM_SPU", "ET_EXEC", 8)
        loads = [(s["p_vaddr"], s["p_filesz"], s["p_memsz"], s["p_flags"]) for s in file.iter_segments()]
        assert loads == [(0, 32, 32, 5), (128, 16, 64, 6)]
        assert file.get_section_by_name(".data").data() == struct.pack(">II", 5, 144)
        symbols = {
            s.name: (s["st_value"], s["st_size"], s["st_info"]["bind"], s["st_info"]["type"])
            for s in file.get_section_by_name(".symtab").iter_symbols()
        }
    assert symbols["f"] == (0, 8, "STB_GLOBAL", "STT_FUNC")
    assert symbols["datum"] == (128, 0, "STB_LOCAL", "STT_NOTYPE")
    assert symbols["room"] == (144, 48, "STB_GLOBAL", "STT_OBJECT")


def test_a_file_without_sections_loads_by_its_segments():
    program = read_executable(changed(changed(elf_files.executable(), 48, ">H", 0), 50, ">H", 0), "a.elf")
    assert image(program) == image(assemble(elf_files.SOURCE))
    assert [segment.executable for segment in program.segments] == [True, False]
    assert (program.entry, program.symbols) == (8, {})


def test_a_truncated_file_is_refused_wherever_it_is_cut():
    data = elf_files.executable()
    for size in range(4, len(data)):
        with pytest.raises(SpuError, match=r"a\.elf: error: the ELF file is truncated"):
            read_executable(data[:size], "a.elf")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (changed(elf_files.executable(), 18, ">H", 21), "is for 64-bit PowerPC, not the SPU"),
        (b"\x7fELF\2\1\1" + bytes(9) + b"\2\0\x3e\0" + bytes(44), "is for x86-64, not the SPU"),
        (
            changed(elf_files.executable(), 18, ">H", 21).ljust(4096) + elf_files.executable(),
            "a PPE program that embeds 1 SPU image, at 0x1000",
        ),
        (b"SCE\0" + bytes(100), "a signed PS3 file"),
        (
            changed(elf_files.executable(), FIRST_SEGMENT + 32 + 20, ">I", 1 << 30),
            "too large for the 256 KiB",
        ),
        (changed(elf_files.executable(), FIRST_SEGMENT + 24, ">I", 1 << 27 | 5), "has overlays"),
        (changed(elf_files.executable(), 24, ">I", 0x40000), "entry point 0x40000"),
        (b"\x89PNG\0\0", "neither assembly source nor an SPU ELF file"),
    ],
    ids=range(8),
)
def test_other_files_are_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(SpuError, match=cause):
        load(tmp_path / "file")


@pytest.mark.parametrize("make", [elf_files.relocatable, elf_files.archive])
def test_an_object_or_an_archive_links_with_source(tmp_path, make):
    (tmp_path / "a.s").write_text(".global outside\noutside: br g")
    (tmp_path / "b").write_bytes(make())
    program = load(tmp_path / "a.s", tmp_path / "b")
    assert program.segments[0].data.hex(" ", 4) == "32000080 337fff80 0000000c"
    assert program.functions["g"] == range(4, 12)


def test_an_archives_member_that_nothing_needs_stays_out(tmp_path):
    (tmp_path / "a.s").write_text("nop")
    (tmp_path / "b.a").write_bytes(elf_files.archive())
    assert load(tmp_path / "a.s", tmp_path / "b.a").end == 4


def test_an_executable_cannot_be_linked_again(tmp_path):
    (tmp_path / "a.s").write_text("nop")
    (tmp_path / "b.elf").write_bytes(elf_files.executable())
    with pytest.raises(SpuError, match=r"b\.elf: error: this ELF file is linked already"):
        load(tmp_path / "a.s", tmp_path / "b.elf")


def test_defsyms_reach_object_files(tmp_path):
    (tmp_path / "b.o").write_bytes(elf_files.relocatable())
    assert load(tmp_path / "b.o", defsyms={"outside": 0x400}).segments[0].data[:4].hex() == "33008000"
