"""`spulab.BlockGraph`, and the examples for researchers."""

import json
import re
import runpy
from pathlib import Path

import pytest

import spulab

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = """.global f
f:  mpy $5,$3,$3
    shli $6,$4,1
    rotqbyi $7,$4,4
    a $6,$6,$7
    a $3,$5,$6
    bi $0
"""


@pytest.fixture
def graph():
    return spulab.BlockGraph(TEXT, "f", results=1, reserved=range(60, 80))


def test_the_graph_has_latencies_pipes_and_lines(graph):
    facts = [(n.mnemonic, n.pipe, n.latency, n.location.line) for n in graph.nodes]
    assert facts[:3] == [("mpy", 0, 7, 2), ("shli", 0, 4, 3), ("rotqbyi", 1, 4, 4)]
    assert graph.nodes[4].predecessors == {0: 7, 3: 2}
    assert graph.bound == 8


def test_a_priority_and_an_order_give_checked_code_that_leaves_reserved_registers_alone(graph):
    good, bad = graph.schedule(lambda node: node.height), graph.schedule(order=[1, 2, 3, 0, 4])
    assert graph.bound == good.cycles < bad.cycles
    for result in (good, bad):
        assert spulab.Spu(spulab.assemble(result.text)).call("f", 5, (3, 1, 0, 0)).value == 25 + 6 + 1
        assert not re.search(r"\$[67]\d", result.text)


def test_an_order_that_breaks_a_dependence_is_told_which(graph):
    with pytest.raises(spulab.SpuError, match=r"node 3 \(a at <source>:5\) must follow node 2"):
        graph.schedule(order=[0, 1, 3, 2, 4])


@pytest.mark.long
def test_no_classic_priority_beats_the_search_on_the_ladder_step(capsys):
    runpy.run_path(str(EXAMPLES / "priorities.py"))
    rows = capsys.readouterr().out.splitlines()[1:]
    *classic, ours, bound = (int(row.split()[-1].replace(",", "")) for row in rows)
    assert len(classic) == 3 and bound <= ours < min(classic)


@pytest.mark.long
def test_the_matrix_product_is_near_the_peak(command):
    (result,) = json.loads(command("bench", EXAMPLES / "matmul.py", "--json").out)["results"]
    assert result["correct"] and 65_536 < result["call_cycles"] <= 66_000
