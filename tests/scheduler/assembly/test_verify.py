"""The checker must refuse each kind of fault, planted in a real result."""

from dataclasses import replace

import pytest

import spulab
from spulab.scheduler.check import file
from spulab.scheduler.check.claims import KernelHead, WrongSchedule
from spulab.scheduler.check.function import check_function
from spulab.scheduler.ir.operations import Op, inverted, is_move, make

TEXT = """.global f; f: il $8,0
    top: lqd $7,0($4); fm $7,$7,$6; a $8,$8,$7; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16
    ai $5,$5,-1; brnz $5,top; lr $3,$8; bi $0"""


@pytest.fixture(scope="module")
def checked():
    calls = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "check_function", lambda *arguments: calls.append(arguments))
        assert spulab.schedule(TEXT, no_alias=True, results=1).functions[0].loops[0].stages > 2
    ((source, result, claims),) = calls
    check_function(source, result, claims)
    return source, result, claims


def instructions(result):
    return [
        (index, op) for index, op in enumerate(result) if isinstance(op, Op) and not op.definition.is_filler
    ]


def is_refused(checked, index, *replacement):
    source, result, claims = checked
    try:
        check_function(source, [*result[:index], *replacement, *result[index + 1 :]], claims)
    except WrongSchedule:
        return True
    return False


def test_any_wrong_operand_in_the_prologue_or_the_kernel_is_refused(checked):
    result = checked[1]
    end = next(
        i
        for i, op in instructions(result)
        if i > result.index(KernelHead()) and op.definition.mnemonic == "brnz"
    )
    for index, op in instructions(result[: end + 1]):
        if op.sources:
            assert is_refused(checked, index, op.renamed(op.result, (127, *op.sources[1:]))), op


def test_any_dropped_store_or_sum_and_any_inverted_test_is_refused(checked):
    for index, op in instructions(checked[1]):
        if op.definition.mnemonic in ("stqd", "a", "fm"):
            assert is_refused(checked, index), op
        elif op.definition.mnemonic in ("brz", "brnz"):
            assert is_refused(checked, index, inverted(op)), op


def test_a_store_or_a_float_that_the_source_does_not_make_is_refused(checked):
    head = checked[1].index(KernelHead())
    for extra in (make("stqd", None, 6, 1, immediate=-16), make("fm", 2, 6, 6)):
        assert is_refused(checked, head, extra, KernelHead())


def test_a_fault_that_shows_only_in_the_kernels_second_iteration_is_refused(checked):
    result = checked[1]
    index, branch = next(
        (i, op)
        for i, op in instructions(result)
        if i > result.index(KernelHead()) and op.definition.mnemonic == "brnz"
    )
    # Detouring the branch back spoils the factor for later laps, and for no exit of the first.
    detour = ["detour", make("ai", 6, 6, immediate=1), make("br", immediate=branch.immediates[0])]
    faulty = [*result[:index], replace(branch, immediates=("detour",)), *result[index + 1 :], *detour]
    with pytest.raises(WrongSchedule, match="when the kernel starts again"):
        check_function(checked[0], faulty, checked[2])


def test_a_wrong_claim_about_what_is_live_is_refused(checked):
    source, result, claims = checked
    with pytest.raises(WrongSchedule):
        at_cut = {cut: {r: v for r, v in places.items() if r != 6} for cut, places in claims.at_cut.items()}
        check_function(source, result, replace(claims, at_cut=at_cut))


def test_a_clobbered_preserved_register_is_refused(checked):
    index, op = next((i, op) for i, op in instructions(checked[1]) if not is_move(op))
    assert is_refused(checked, index, make("il", 80, immediate=0), op)
