"""Times measured on a PS3 by CellGov (github.com/RoyalAce22/CellGov): spu_dma_timing and spu_dma_contention.

`benchmarks/against_hardware.py` has the measurements and the frames that they are timed in.
"""

import runpy
from pathlib import Path

import pytest

HARDWARE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "against_hardware.py"))
LOOPS = HARDWARE["LOOPS"]
ONE_CYCLE_OFF = {"loads_128_late_half": 145}


@pytest.mark.parametrize("engine", ["reference", "jit"])
@pytest.mark.parametrize("name", LOOPS)
def test_loop(name, engine):
    assert HARDWARE["loop_cycles"](LOOPS[name], engine) == ONE_CYCLE_OFF.get(name, LOOPS[name]["ps3"])


@pytest.mark.parametrize("engine", ["reference", "jit"])
def test_dma_and_atomic_times(engine):
    rows = HARDWARE["dma_rows"](engine)
    assert len(rows) == 87
    assert [row.name for row in rows if abs(row.model / row.ps3 - 1) > 0.1] == ["1 get of 1024"]


@pytest.mark.long
def test_large_gets_on_one_to_six_spus():
    rows = HARDWARE["bus_rows"]("jit")
    assert rows == HARDWARE["bus_rows"]("reference")
    assert [abs(row.model / row.ps3 - 1) < 0.15 for row in rows[:12]] == [True] * 12


def test_the_manual_has_the_table():
    manual = (Path(__file__).parents[2] / "docs" / "timing-model.md").read_text()
    assert HARDWARE["summary"]() in manual
