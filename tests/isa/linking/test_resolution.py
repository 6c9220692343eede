"""Groups, common symbols and archives, with GNU ld as the oracle."""

from pathlib import Path

import pytest
from helpers.gnu_as import image

import spulab

SHARED = ['.text.twice,"axG",@progbits,twice,comdat', '.gnu.linkonce.t.twice,"ax",@progbits']


def with_copy(section, name, body):
    return f".global {name}\n{name}: br twice\n.section {section}\n.global twice\ntwice: {body}\nbi $0\n"


def word(name, value, rest=""):
    return f".data\n.global {name}\n{name}: .long {value}\n{rest}\n"


# Files in the order of the command line. A list is an archive.
PROGRAMS = {
    "comdat": [with_copy(SHARED[0], "f", "a $3,$3,$3"), with_copy(SHARED[0], "g", "il $3,1; nop")],
    "linkonce": [with_copy(SHARED[1], "f", "a $3,$3,$3"), with_copy(SHARED[1], "g", "il $3,1")],
    "commons": [
        ".long a,b,c,long_name\n.comm a,4\n.comm b,32\n.comm long_name,1\n.comm c,4",
        ".comm c,64\n.comm d,2",
    ],
    "data for a common": [".long x\n.comm x,4", [word("x", 7)]],
    "no member for a common": [".long x\n.comm x,4", [".comm x,64\n" + word("y", 1)]],
    "no member for a weak reference": [".weak x\n.long x", [word("x", 7)]],
    "the next archive first": [".long a", [word("x", 1)], [word("a", "x"), word("x", 2)]],
    "before a later weak one": [".long x", [word("x", 1)], ".data\n.weak x\nx: .long 2"],
    "members in their order": [".long b,c", [word("a", 1), word("c", 3), word("b", "a")], word("z", 9)],
}


@pytest.mark.parametrize("section", SHARED)
def test_the_first_copy_of_a_group_is_kept(section, tmp_path):
    (tmp_path / "one.s").write_text(with_copy(section, "f", "a $3,$3,$3"))
    (tmp_path / "two.s").write_text(with_copy(section, "g", "il $3,1"))
    program = spulab.load(tmp_path / "one.s", tmp_path / "two.s")
    assert (spulab.Spu(program).call("g", 4).value, program.end) == (8, 16)


@pytest.mark.toolchain
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_same_bytes_as_gnu_ld(name, toolchain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def built(stem, source):
        if isinstance(source, list):
            toolchain.run("ar", "rcs", f"{stem}.a", *(built(f"{stem}_{n}", s) for n, s in enumerate(source)))
            return f"{stem}.a"
        Path(f"{stem}.s").write_text(source + "\n")
        toolchain.run("as", f"{stem}.s", "-o", f"{stem}.o")
        return f"{stem}.o"

    files = [built(f"f{n}", source) for n, source in enumerate(PROGRAMS[name])]
    toolchain.run("ld", *files, "-e0", "-o", "gnu.elf")
    expected = image(spulab.load("gnu.elf"))
    assert image(spulab.load(*files)) == expected
    assert image(spulab.load(*(file.replace(".o", ".s") for file in files))) == expected
