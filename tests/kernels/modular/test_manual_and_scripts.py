import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.kernel_rules import built

from spulab.kernels.packaging.harness import Harness

ROOT = Path(__file__).parents[3]
CYCLES_A_TICK = 40


def multiplication_cycles(name):
    call = Harness(built(name))
    return call.check(call.built.kernel.exports[0])[1].call_cycles


@pytest.mark.toolchain
def test_the_example_raises_four_numbers_to_powers(command, toolchain, tmp_path):
    assert command("emit", "montmul-256", "-o", tmp_path).status == 0
    sources = str(ROOT / "examples" / "modexp.c"), "montmul-256.s"
    toolchain.run(
        "gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-I.", *sources, "-o", "modexp.elf", folder=tmp_path
    )
    status, output, _ = command("run", tmp_path / "modexp.elf")
    assert status == 0

    printed = [
        [int(digits, 16) for digits in re.findall(rf"^{name} +(\w{{64}})$", output, re.MULTILINE)]
        for name in ("base", "exponent", "modulus", "power")
    ]
    assert len(set(printed[2])) == 4
    assert list(map(pow, *printed[:3])) == printed[3]

    # 64 windows of five multiplications each, and the table's; the rest is the C around them.
    multiplying = (64 * 5 + 17) * multiplication_cycles("montmul-256")
    ticks = int(re.search(r"(\d+) ticks", output)[1])
    assert multiplying < CYCLES_A_TICK * ticks < 1.15 * multiplying


@pytest.mark.long
def test_the_comparison_of_layouts_finds_the_one_that_is_kept():
    script = [sys.executable, ROOT / "benchmarks" / "modular_layouts.py", "modmul-p192", "--finalists", "2"]
    output = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    best, second = output.splitlines()[2:4]
    assert best.endswith("kept")
    assert int(best.split()[-2]) < int(second.split()[-1])


@pytest.mark.long
def test_the_manual_has_todays_cycles():
    page = (ROOT / "docs" / "modular-multiplication.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| ([\d,.]+) \|", page, re.MULTILINE)
    assert len(rows) == 12
    assert {name: 4 * float(cycles.replace(",", "")) for name, cycles in rows} == {
        name: multiplication_cycles(name) for name, _ in rows
    }
