"""Builds binutils, GCC 9 and newlib for spu-elf from Debian's source packages, into spulab's cache."""
