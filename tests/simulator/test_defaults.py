"""Ordinary input gives the right result, or a message that names the cause."""

import numpy as np
import pytest

import spulab
from spulab import SpuError

engines = pytest.mark.parametrize("engine", ["reference", "jit"])
RECURSION = """deep: stqd $0,16($1); stqd $1,-496($1); ai $1,$1,-496; ai $3,$3,-1; brz $3,1f; brsl $0,deep
    1: ai $1,$1,496; lqd $0,16($1); bi $0; .data; .space 100000"""


def machine(text, **options):
    return spulab.Spu(spulab.assemble(text), **options)


@engines
def test_the_stacks_peak_is_reported_and_its_overflow_names_the_function(engine):
    spu = machine(RECURSION, engine=engine)
    assert spu.call("deep", 100).stack_peak == 100 * 496
    with pytest.raises(SpuError, match=r"the stack grew into the program, at .*deep"):
        spu.call("deep", 400)
    assert not any(spu.mem_read(spu.program.end - 4096, 4096))


@engines
def test_a_stack_that_grows_into_the_heap(engine):
    # As sbrk does, this takes the heap out of the room in word 1 of $1.
    text = f"f: ila $4,100000; fsmbi $5,0x0f00; and $4,$4,$5; sf $1,$4,$1; br deep; {RECURSION}"
    with pytest.raises(SpuError, match="the stack grew into the heap"):
        machine(text, engine=engine).call("f", 200)


@engines
@pytest.mark.parametrize("use", ["ila $1,own+64; ai $1,$1,-32; stqd $3,0($1)", "il $1,5; ai $1,$1,-1"])
def test_a_program_may_use_its_stack_pointer_otherwise(use, engine):
    assert machine(f"f: {use}; bi $0; .data; own: .space 64", engine=engine).call("f", 7).value == 7


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (np.int64(7), (7, 0)),
        (np.int16(-1), (2**32 - 1, 0)),
        (np.uint64(7), (0, 7)),
        (np.int64(2**32), (1, 0)),
    ],
)
def test_numpys_integers_arrive_as_pythons_do(argument, words):
    assert machine("f: bi $0").call("f", argument).result[:2] == words


def test_two_views_of_one_array_are_one_buffer():
    rows = np.arange(8, dtype=np.uint32).reshape(2, 4)
    machine("f: lqd $5,0($4); ai $5,$5,1; stqd $5,0($3); bi $0").call("f", rows[0], rows[0])
    assert rows.tolist() == [[1, 2, 3, 4], [4, 5, 6, 7]]


def test_main_memory_in_the_hosts_byte_order_is_refused():
    with pytest.raises(SpuError, match="byte order"):
        spulab.Host(memory=np.zeros(4, "<u4"))


def test_a_buffer_does_not_cover_what_was_written_for_the_call():
    spu = machine("f: bi $0")
    spu.mem_write(0x30000, b"keep")
    with pytest.raises(SpuError, match="would overwrite the 4 bytes"):
        spu.call("f", bytes(65536))


def test_a_write_past_a_buffer_is_reported():
    run = machine("f: il $5,-1; stqd $5,128($4); bi $0").call("f", bytearray(16), bytearray(128))
    assert ["past its 128 bytes" in warning for warning in run.warnings] == [True]


@pytest.mark.toolchain
def test_a_prototype_sets_each_arguments_type(tmp_path):
    (tmp_path / "a.c").write_text(
        "long long wide(long long x) { return x + 1; } double twice(double x) { return 2 * x; }"
        "float half(float x) { return x / 2; } int narrow(short x, char y) { return x + y; }"
    )
    spu = spulab.Spu(spulab.load(tmp_path / "a.c"))
    calls = [("wide", -5), ("twice", 1.5), ("half", 3), ("narrow", -3, 1)]
    assert [spu.call(*call).returned for call in calls] == [-4, 3.0, 1.5, -2]
    with pytest.raises(SpuError):
        spu.call("narrow", 1.5, 1)


def test_a_hook_that_another_has_deleted_is_not_called():
    spu, calls, handles = machine("f: bi $0"), [], []

    def once(spu, address, size, name):
        calls.append(name)
        for handle in handles:
            spu.hook_del(handle)

    handles += [spu.hook_add(spulab.Hook.CODE, once, user_data=name) for name in ("first", "second")]
    spu.call("f")
    assert calls == ["first"]


@engines
@pytest.mark.parametrize(("between", "topics"), [("lnop", ["stored-code"]), ("sync", [])])
def test_code_that_runs_after_a_store_needs_a_sync(between, topics, engine):
    text = f"""f: lqr $4,new; stqr $4,old; {between}; br old
        .align 4; old: il $3,1; bi $0; .align 4; new: il $3,2; bi $0; .align 4"""
    run = machine(text, engine=engine).call("f")
    assert (run.value, [warning.topic for warning in run.warnings]) == (2, topics)


@engines
@pytest.mark.parametrize(
    ("hints", "distance", "cause"),
    [
        ("", 20, "no hint"),
        ("hbrr branch,target", 2, "late hint"),
        ("hbrr branch,f", 20, "hint to another target"),
        ("hbrr branch,target; .rept 12; lnop; .endr; hbrr target,f", 40, "replaced hint"),
    ],
)
def test_a_mispredict_says_why(hints, distance, cause, engine):
    text = f"f: {hints}; .rept {distance}; ai $3,$3,1; .endr; branch: br target; lnop; target: stop"
    causes = machine(text, engine=engine).call("f").mispredict_causes
    assert {name: count for name, count in causes.items() if count} == {cause: 1}


def test_the_erratum_needs_a_hint_that_was_in_force():
    text = "f: brsl $0,g; .rept 60; ai $3,$3,1; .endr; stop; g: {}; .rept 20; lnop; .endr; back: bi $0"
    assert not machine(text.format("lnop")).call("f").warnings
    assert [w.kind for w in machine(text.format("hbr back,$0")).call("f").warnings] == ["hint-erratum"]


@pytest.mark.parametrize("size", [4, 16, 90, 128])
@pytest.mark.parametrize("position", [0, 1])
def test_a_store_to_the_quadword_after_any_buffer_gets_a_warning(size, position):
    past = -(-size // 16) * 16
    for offset, count in ((past - 16, 0), (past, 1)):
        spu = spulab.Spu(spulab.assemble(f"f: il $9,-1; stqd $9,{offset}(${3 + position}); bi $0"))
        assert len(spu.call("f", bytearray(size), bytearray(size)).warnings) == count
