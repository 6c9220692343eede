"""Damaged input gives a result or a SpuError, and nothing else. SPULAB_MUTATIONS=N runs N times as many."""

import os
import random
import re

import pytest
from helpers import elf_files
from helpers.assembly_samples import PREPROCESSED, SAMPLES

from spulab import SpuError, load
from spulab.isa.assembler.source import read_source
from spulab.isa.assembler.statements import parse_file
from spulab.isa.linking.elf import write_executable

EFFORT = int(os.environ.get("SPULAB_MUTATIONS", "1"))
TOKEN = re.compile(r"[\w.$]+|\s+|.")
SOURCES = [written for written, _ in SAMPLES.values()] + [elf_files.SOURCE, PREPROCESSED[0]]
WORDS = sorted({word for source in SOURCES for word in TOKEN.findall(source)})
ODD_WORDS = [
    *"\"'\\()<>%@#;:=,\n.\u00b2\u0663\udc80",
    "/*",
    "-1",
    "0x7fffffff",
    "9" * 5000,
    "0x",
    '""',
    "\\()",
]
ODD_NUMBERS = [0, 1, 2, 3, 4, 8, 0x7F, 0x80, 0xFF, 0xFFF1, 0xFFF2, 0x3FFFF, 0x40000, 0x7FFFFFFF, 0xFFFFFFFF]


def mutated_text(rng, source):
    tokens = TOKEN.findall(source)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        pool = rng.choice([WORDS, ODD_WORDS, tokens])
        tokens[at : at + rng.randint(0, 2)] = rng.choices(pool, k=rng.randint(0, 2))
    return "".join(tokens).encode("utf-8", "surrogateescape")


def mutated_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        size = rng.choice([1, 2, 4])
        at = rng.randrange(len(data) - size) // size * size
        data[at : at + size] = (rng.choice([*ODD_NUMBERS, rng.getrandbits(32)]) % (1 << 8 * size)).to_bytes(
            size
        )
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def survives(path, mutants, *others, as_statements=False):
    outcomes = set()
    for mutant in mutants:
        path.write_bytes(mutant)
        try:
            if as_statements:
                parse_file(read_source(path), str(path), symbolic_registers=True)
            program = load(*others, path)
            write_executable(program)
            assert all(line.location.line > 0 for line in program.lines.values())
            assert program.end <= 0x40000
            outcomes.add("accepted")
        except SpuError as error:
            assert error.location, error
            outcomes.add("refused")
    assert outcomes == {"accepted", "refused"}


def test_assembly(tmp_path):
    rng = random.Random(1)
    mutants = (mutated_text(rng, rng.choice(SOURCES)) for _ in range(1000 * EFFORT))
    survives(tmp_path / "a.s", mutants, as_statements=True)


def test_preprocessed_assembly(tmp_path):
    rng = random.Random(2)
    survives(tmp_path / "a.S", (mutated_text(rng, PREPROCESSED[0]) for _ in range(150 * EFFORT)))


def test_executables(tmp_path):
    rng, data = random.Random(3), elf_files.executable()
    survives(tmp_path / "a.elf", (mutated_bytes(rng, data) for _ in range(1000 * EFFORT)))


@pytest.mark.parametrize("make", [elf_files.relocatable, elf_files.archive])
def test_objects_and_archives(tmp_path, make, monkeypatch):
    monkeypatch.setattr("spulab.isa.linking.loader.find_toolchain", lambda: None)
    rng, data = random.Random(4), make()
    (tmp_path / "a.s").write_text(".global outside\noutside: br g")
    survives(tmp_path / "b.o", (mutated_bytes(rng, data) for _ in range(700 * EFFORT)), tmp_path / "a.s")


@pytest.mark.toolchain
@pytest.mark.parametrize("flag", ["-c", "-nostdlib"])
def test_the_compilers_files_with_their_line_tables(tmp_path, toolchain, flag):
    (tmp_path / "a.c").write_text("int n; static int k[4] = {1};\nint _start(int i) {\nreturn k[i]++ * n;\n}")
    toolchain.run("gcc", "-O1", "-g1", flag, "a.c", "-o", "made", folder=tmp_path)
    rng, data = random.Random(5), (tmp_path / "made").read_bytes()
    survives(tmp_path / "file", (mutated_bytes(rng, data) for _ in range(500 * EFFORT)))
