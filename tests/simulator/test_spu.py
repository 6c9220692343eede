import json
import struct

import numpy as np
import pytest

import spulab
from spulab import Host, Spu, SpuError
from spulab.simulator import watchdog
from spulab.simulator.timing import tally

ADD = "f: a $3,$3,$4\n bi $0"
RETURN = "f: bi $0\n .data\n table: .long 7"
COUNT_FOR_EVER = "f: ai $3,$3,1\n br f"
DOUBLE_IN_PLACE = "f: lqd $5,0($4); a $5,$5,$5; stqd $5,0($3); bi $0"


def test_a_call(machine):
    spu = machine(ADD)
    spu.regs[5] = (1, 2, 3, 4)
    run = spu.call("f", 20, 22)
    assert (run.reason, run.value, run.cycles, run.call_cycles, run.instructions) == ("return", 42, 1, 38, 2)
    assert (spu.regs.dtype, spu.regs.shape, spu.regs[5].tolist()) == (np.uint32, (128, 4), [1, 2, 3, 4])
    report = json.loads(json.dumps(run.to_dict()))
    assert (report["version"], report["pipes"], report["dual_issues"]) == (1, {"even": 1, "odd": 1}, 1)


def test_a_run_keeps_its_counts_when_the_machine_goes_on(machine):
    spu = machine("f: ai $3,$3,-1; brnz $3,f; bi $0")
    runs = [spu.call("f", passes) for passes in (3, 5, 3)]
    assert [run.instructions for run in runs] == [7, 11, 7]


def test_the_stack_has_a_null_back_chain_and_its_free_size(machine):
    spu = machine(RETURN)
    spu.mem_write(0x3FF00, b"\xff" * 256)
    spu.call("f")
    pointer, free = spu.regs[1, :2].tolist()
    assert (pointer % 16, free, spu.mem_read(pointer, 16)) == (0, pointer - spu.program.end, bytes(16))
    assert pointer + 32 <= 0x40000


@pytest.mark.parametrize(
    ("argument", "packed"),
    [
        (-2, struct.pack(">i", -2)),
        (2**32 - 1, b"\xff" * 4),
        (2**40 + 5, struct.pack(">Q", 2**40 + 5)),
        (-(2**40), struct.pack(">q", -(2**40))),
        (np.uint64(5), struct.pack(">Q", 5)),
        (np.int32(-5), struct.pack(">i", -5)),
        (1.5, struct.pack(">f", 1.5)),
        (np.float64(0.1), struct.pack(">d", 0.1)),
        ((1, -2, 3, 4), struct.pack(">4i", 1, -2, 3, 4)),
        (list(range(8)), struct.pack(">8h", *range(8))),
        ((1.5, 2, 3, 4), struct.pack(">4f", 1.5, 2, 3, 4)),
        ((0.1, 2.0), struct.pack(">2d", 0.1, 2)),
    ],
)
def test_arguments(argument, packed):
    run = Spu(spulab.assemble(RETURN)).call("f", argument)
    assert struct.pack(">4I", *run.result) == packed.ljust(16, b"\0")


def test_a_symbol_stands_for_its_address(machine):
    spu = machine(RETURN)
    assert spu.call("f", "table").value == spu.program.symbols["table"]
    assert spu.mem_read("table", 4) == b"\0\0\0\7"


def test_buffers_go_in_and_come_back(machine):
    spu = machine(DOUBLE_IN_PLACE)
    array, raw = np.array([1, 2, 3, 300], np.int32), bytearray(16)
    run = spu.call("f", raw, array)
    assert (raw, array.tolist()) == (struct.pack(">4i", 2, 4, 6, 600), [1, 2, 3, 300])
    assert min(span.start for span in run.buffers.values()) >= spu.regs[1, 0] + 32
    run = spu.call("f", array, array)
    assert (array.tolist(), run.buffers[0]) == ([2, 4, 6, 600], run.buffers[1])


def test_an_entry_point_gets_doublewords(machine):
    spu = machine("_start: stop 0x2005")
    run = spu.run(1, 2**33, -1)
    assert (run.reason, run.code, run.call_cycles) == ("exit", 5, None)
    assert spu.regs[3:6, :2].tolist() == [[0, 1], [2, 0], [2**32 - 1] * 2]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda spu: spu.call("tabel"), "no symbol 'tabel'; did you mean 'table'"),
        (lambda spu: spu.call(2), "0x2 is not the address of an instruction"),
        (lambda spu: spu.call("f", 1, 2**64), "argument 2: 0x10000000000000000 does not fit in 64 bits"),
        (lambda spu: spu.call("f", (1, 2, 3)), "argument 1: a vector is 2, 4, 8 or 16 integers"),
        (lambda spu: spu.call("f", 1e300), "too large for single precision"),
        (lambda spu: spu.call("f", None), "cannot pass a NoneType"),
        (lambda spu: spu.call("f", bytes(1 << 18)), "the buffers and a stack frame need"),
        (lambda spu: spu.call("f", *range(73)), "at most 72 arguments"),
        (lambda spu: spu.call("f", max_cycles=-1), "max_cycles must be a whole number"),
        (lambda spu: spu.run(), "no entry point"),
        (lambda spu: spu.resume(), "no run to resume"),
        (lambda spu: spu.mem_read(0x3FFF8, 16), "do not lie within the 256 KiB local store"),
        (lambda spu: spu.mem_write(-1, b"x"), "an address must be a whole number"),
        (lambda spu: spu.mem_write(0, "text"), "mem_write takes bytes"),
        (lambda spu: Spu(spu.program, engine="fast"), "unknown engine 'fast'"),
        (lambda spu: Spu(spu.program, cpu="ppe"), "unknown processor 'ppe'"),
        (lambda spu: Spu(spu.program, host={}), "host must be a spulab.Host"),
        (lambda spu: Spu("f: bi $0"), "Spu takes a program"),
    ],
)
def test_misuse_is_refused_and_changes_nothing(action, message):
    spu = Spu(spulab.assemble(RETURN))
    with pytest.raises(SpuError, match=message):
        action(spu)
    assert not spu.regs.any()


def test_issue_cycles_need_a_trace(machine):
    with pytest.raises(SpuError, match="pass trace=True"):
        _ = machine(ADD).call("f").issue_cycles


def test_a_link_register_has_zeros_after_its_address(machine):
    spu = machine("f: il $5,-1; brsl $5,g; g: bi $0")
    spu.call("f")
    assert spu.regs[5].tolist() == [spu.program.symbols["g"], 0, 0, 0]


def test_addresses_wrap(machine):
    spu = machine("f: lr $9,$0; il $5,0; stqd $3,-16($5); lqa $4,0x3fff0; bi $9")
    spu.call("f", (1, 2, 3, 4))
    assert spu.regs[4].tolist() == [1, 2, 3, 4]


def test_execution_wraps(machine):
    spu = machine(ADD)
    add, leave = struct.unpack(">4s4s", spu.mem_read("f", 8))
    spu.mem_write(0x3FFFC, add)
    spu.mem_write(0, leave)
    assert spu.call(0x3FFFC, 1, 2).value == 3


def test_an_undefined_instruction(machine):
    spu = machine("f: il $3,9\n .long 0x00800000\n bi $0")
    with pytest.raises(SpuError, match=r"undefined instruction 0x00800000, at 0x\w+ \(f\+0x4\)"):
        spu.call("f")
    assert (spu.regs[3, 0], spu.pc) == (9, spu.program.symbols["f"] + 4)


def test_a_halt_leaves_the_machine_just_before_it(machine):
    spu = machine("f: stqd $3,0($4)\n il $5,1\n heqi $3,7\n il $5,2\n bi $0")
    assert spu.call("f", 6, 0x30000).reason == "return"
    with pytest.raises(SpuError, match=r"t.s:3: error: the program halted on 'heqi \$0,\$3,7', at .*f\+0x8"):
        spu.call("f", 7, 0x30000)
    assert (spu.regs[5, 0], spu.mem_read(0x30000, 4)) == (1, b"\0\0\0\7")


def test_a_run_fails_exactly_when_it_needs_more_than_its_limit(machine):
    spu = machine("f: ai $3,$3,-1; brnz $3,f; bi $0")
    cycles = spu.call("f", 50).cycles
    assert spu.call("f", 50, max_cycles=cycles).reason == "return"
    with pytest.raises(SpuError, match=f"passed its limit of {cycles - 1:,} cycles"):
        spu.call("f", 50, max_cycles=cycles - 1)
    with pytest.raises(SpuError, match=r"t.s:1: error: the run passed its limit of 100 cycles.*\(f\)"):
        spu.call("f", 50, max_cycles=100)
    assert spu.resume().cycles == cycles


def test_a_loop_that_changes_nothing_is_recognised(machine):
    with pytest.raises(SpuError, match=r"t.s:2: error: endless loop.*\(spin\)"):
        machine("f: il $3,1\n spin: brnz $3,spin").call("f")


@pytest.mark.parametrize("source", [COUNT_FOR_EVER, "f: rdch $3,$SPU_RdDec\n br f"])
def test_any_other_endless_loop_runs_out_of_time(machine, monkeypatch, source):
    monkeypatch.setattr(watchdog, "DEFAULT_SECONDS", 0)
    with pytest.raises(SpuError, match=r"perhaps in an endless loop, at .*\n.*--max-cycles"):
        machine(source).call("f")


def test_a_stop_and_an_empty_mailbox_hand_back_and_resume(machine):
    spu = machine("f: stop 0x123; rdch $3,$SPU_RdInMbox; ai $3,$3,1; bi $0")
    run = spu.call("f")
    assert (run.reason, run.code, run.instructions) == ("stop", 0x123, 1)
    for _ in range(2):
        run = spu.resume()
        assert (run.reason, run.code, run.instructions) == ("blocked", 29, 1)
    spu.host.send(41)
    run = spu.resume(max_cycles=100)
    assert (run.reason, run.value, run.instructions, run.cycles) == ("return", 42, 4, 8)
    with pytest.raises(SpuError, match="no run to resume"):
        spu.resume()


PATCH = """
f:      lqr $5,other
        {store}
        {between}
        .align 4
slot:   il $3,1; bi $0
        .align 4
other:  il $3,2; bi $0
"""


@pytest.mark.parametrize("between", ["sync", "nop"])
@pytest.mark.parametrize("store", ["stqr $5,slot", "stqd $5,0($4)", "stqd $5,0($4); stqd $5,16($4)"])
def test_a_store_changes_the_code_that_follows(machine, store, between):
    spu = machine(PATCH.format(store=store, between=between))
    assert spu.call("slot").value == 1
    assert spu.call("f", 0, "slot").value == 2
    assert spu.call("slot").value == 2


def test_mem_write_and_dma_change_code(machine):
    source = """
    f:      wrch $MFC_LSA,$3; il $5,0; wrch $MFC_EAL,$5; wrch $MFC_TagID,$5
            il $5,16; wrch $MFC_Size,$5; il $5,0x40; wrch $MFC_Cmd,$5
            il $5,1; wrch $MFC_WrTagMask,$5; il $5,2; wrch $MFC_WrTagUpdate,$5; rdch $5,$MFC_RdTagStat; sync
    g:      br slot
            .align 4
    slot:   il $3,1; bi $0
            .align 4
    other:  il $3,2; bi $0; lnop; lnop
    """
    memory = bytearray(16)
    spu = machine(source, host=Host(memory=memory))
    memory[:] = spu.mem_read("slot", 16)
    assert spu.call("g").value == 1
    spu.mem_write("slot", spu.mem_read("other", 4))
    assert spu.call("g").value == 2
    assert spu.call("f", "slot").value == 1


def test_counts_survive_when_code_never_stops_changing(machine, monkeypatch):
    source = """
    f:      il $6,1; shli $6,$6,14; fsmbi $7,0xf000; and $6,$6,$7; il $3,0
    again:  lqr $5,slot; a $5,$5,$6; stqr $5,slot; sync
            .align 4
    slot:   ai $3,$3,0; ai $4,$4,-1; brnz $4,again; bi $0
    """
    whole = machine(source).call("f", 0, 12)
    monkeypatch.setattr(tally, "_TRAVERSALS_KEPT", 3)
    folded = machine(source).call("f", 0, 12)
    assert whole.value == sum(range(13))
    assert (folded.to_dict(), folded.profile.to_dict()) == (whole.to_dict(), whole.profile.to_dict())
