from fractions import Fraction

import pytest

import spulab
from spulab.isa.instruction_set import INSTRUCTIONS
from spulab.isa.processor import CBE
from spulab.scheduler.analysis.graph import build_graph
from spulab.scheduler.analysis.paths import (
    Edge,
    Limit,
    Line,
    analyse_loop,
    find_loops,
    slowest_dependence_cycle,
)
from spulab.scheduler.ir.operations import make


def loops_of(text):
    segment = spulab.assemble(text).segments[0]
    words = range(0, len(segment.data), 4)
    decoded = (
        INSTRUCTIONS.decode(int.from_bytes(segment.data[at : at + 4]), segment.address + at) for at in words
    )
    return find_loops([Line.of(instruction) for instruction in decoded])


def counted(body, hint="hbrr end,top"):
    return f"f: nop; {hint}; top: ai $3,$3,-1; lnop; {body}; end: brnz $3,top; bi $0"


def analysed(text):
    (loop,) = loops_of(text)
    analysis = analyse_loop(loop.route, CBE, loop.hint)
    spu = spulab.Spu(spulab.assemble(text), engine="reference")
    assert analysis.cycles == Fraction(spu.call("f", 32).cycles - spu.call("f", 20).cycles, 12)
    return analysis


@pytest.mark.parametrize(
    ("instruction", "cycles"), [("addx $4,$5,$6", 2), ("iohl $4,1", 2), ("mpyhha $4,$5,$6", 7)]
)
def test_an_accumulator_that_is_also_the_target_is_a_recurrence(instruction, cycles):
    analysis = analysed(counted("; ".join([instruction] * 5)))
    assert (analysis.recurrence, analysis.limit) == (5 * cycles, Limit.RECURRENCE)
    assert [line.definition.mnemonic for line in analysis.chain] == [instruction.split()[0]] * 5


def test_a_recurrence_may_span_several_passes():
    analysis = analysed(counted("mpy $6,$4,$4; lr $4,$5; mpy $5,$7,$7; shufb $7,$6,$6,$6; nop"))
    assert analysis.recurrence == Fraction(7 + 4 + 7 + 2, 3)
    assert len(analysis.chain) == 4


@pytest.mark.parametrize(
    ("text", "cycles", "limit"),
    [
        (counted("a $4,$9,$9; a $5,$9,$9; a $6,$9,$9"), 4, Limit.EVEN_PIPE),
        (
            counted("lqd $4,0($1); lqd $5,0($1); lqd $6,0($1)").replace("lnop", "lqd $7,0($1)"),
            5,
            Limit.ODD_PIPE,
        ),
        (counted("a $4,$9,$9", hint="lnop"), 20, Limit.MISSING_HINT),
        (counted("a $4,$9,$9", hint="hbrr end,f"), 20, Limit.WRONG_HINT),
        (counted("hbrr end,top; " + "nop; " * 8, hint="lnop"), 19, Limit.LATE_HINT),
        (counted("hbrr end,top", hint="lnop"), 3, Limit.ORDER),
        (counted("lnop; " + "a $4,$9,$9; lqd $5,0($1); " * 4), 11, Limit.MISALIGNED_PAIR),
        (counted("mpy $4,$9,$9; a $5,$4,$4; nop"), 10, Limit.ORDER),
    ],
)
def test_names_what_limits_a_loop(text, cycles, limit):
    analysis = analysed(text)
    assert (analysis.cycles, analysis.limit) == (cycles, limit)


def test_finds_nested_loops_and_skips_a_jump_back_that_is_no_loop():
    text = """outer: nop; inner: brz $5,rare; back: brnz $3,inner; brnz $4,outer; done: bi $0
              rare: brz $6,done; br back"""
    assert [(len(loop.route), loop.innermost) for loop in loops_of(text)] == [(4, False), (2, True)]


def test_the_slowest_of_several_circles_is_found():
    edges = [Edge(0, 1, 4, 0), Edge(1, 0, 4, 2), Edge(1, 2, 6, 0), Edge(2, 1, 3, 2), Edge(2, 2, 2, 1)]
    assert slowest_dependence_cycle(3, edges)[0] == Fraction(9, 2)
    assert slowest_dependence_cycle(2, edges[:1]) == (0, [])


def test_the_critical_path_of_2500_instructions_with_countless_paths_is_found():
    ops = [make("a", value, value - 1, value - 2) for value in range(2, 2502)]
    graph = build_graph(ops, CBE)
    assert max(graph.tails()) == 2 * 2499
    assert sum(map(len, graph.successors)) <= 2 * len(ops)
    assert analysed(counted("a $4,$4,$5; a $5,$4,$5; " * 1250, hint="lnop")).recurrence == 5000
