"""No output destroys what is the user's."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers.small_kernel import write_kernel

import spulab
from spulab.kernels import build_kernel

FILES = {
    "a.s": ".global f\nf: bi $0\n",
    "b.s": ".global g\ng: bi $0\n",
    "user.s": '.include "macros.inc"\nf: leave\n',
    "macros.inc": ".macro leave\nbi $0\n.endm\n",
    "input.bin": "my data",
    "tiny.s": "# my own version\n",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    write_kernel(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "emit tiny.py -o .",
        "asm -o a.s b.s",
        "asm user.s -o macros.inc",
        "schedule user.s -o macros.inc",
        "view user.s --call f -o macros.inc",
        "run a.s --call f --arg file:input.bin --perfetto input.bin",
        "run a.s --call f --dump-mem 0:4=x.bin --dump-mem 4:4=./x.bin",
    ],
)
def test_it_is_refused_and_nothing_changes(line, folder, command):
    assert command(*line.split()).status == 2
    assert {
        path.name: path.read_text() for path in Path().iterdir() if path.suffix != ".py" and path.is_file()
    } == FILES


def test_a_read_only_file_is_not_replaced(folder, command):
    os.chmod("b.s", 0o444)
    assert command("schedule", "a.s", "-o", "b.s").status == 2 and Path("b.s").read_text() == FILES["b.s"]


def test_standard_output_may_be_a_pipe_or_appended_to(folder):
    line = f"{sys.executable} -m spulab schedule a.s -o /dev/stdout"
    subprocess.run(f"{line} >> input.bin; {line} | cat > piped.s", shell=True, check=True)
    assert Path("input.bin").read_text() == FILES["input.bin"] + Path("piped.s").read_text()
    assert "f" in spulab.load("piped.s").functions


def test_saves_to_one_baseline_all_count(tmp_path):
    def save(name):
        generator = write_kernel(tmp_path, ('"tiny"', f'"{name}"'), name=f"{name}.py")
        line = [sys.executable, "-m", "spulab", "bench", generator, "--save", tmp_path / "cycles.json"]
        subprocess.run(line, check=True, capture_output=True)

    with ThreadPoolExecutor() as threads:
        list(threads.map(save, "abc"))
    assert len(json.loads((tmp_path / "cycles.json").read_text())["calls"]) == 3


def test_a_generator_runs_with_its_own_helper_as_it_is_now(tmp_path):
    def result(place, addend):
        (tmp_path / place).mkdir(exist_ok=True)
        (tmp_path / place / "addends.py").write_text(f"ADDEND = {addend}\n")
        edits = ("import struct", "import struct, addends"), ('("k") + 1', '("k") + addends.ADDEND')
        program = build_kernel(write_kernel(tmp_path / place, *edits)).program
        return spulab.Spu(program).call("times4", bytearray(16), bytes(16), 0).value

    assert [result("one", 1), result("two", 2), result("one", 3)] == [1, 2, 3]
