import runpy
from pathlib import Path

import pytest

import spulab

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.toolchain
def test_the_job_scales_until_the_bus_is_full(tmp_path):
    script, program = runpy.run_path(str(EXAMPLES / "stream.py")), spulab.load(EXAMPLES / "stream.c")
    cells = [script["run"](program, 8, spus) for spus in range(1, 7)]
    one, two, *_, five, six = cells
    assert two.cycles < 0.55 * one.cycles
    assert six.cycles > 0.97 * five.cycles
    assert (one.bus_busy < 0.5, six.bus_busy > 0.9) == (True, True)
    assert [run.warnings for cell in cells for run in cell.runs if run.warnings] == []
    script["plot"]({8: cells, 32: cells}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
