import random
import struct

import numpy as np
import pytest
from helpers.channel_code import (
    BARRIER,
    GET,
    GETB,
    GETF,
    GETL,
    GETLLAR,
    PUT,
    PUTF,
    PUTL,
    PUTLLC,
    PUTLLUC,
    PUTQLLUC,
    machine,
    preferred,
)

from spulab import SpuError

DATA = random.Random(0).randbytes(1 << 15)
BUFFER, LIST = 0x10000, 0x20000


def elements(*triples):
    return b"".join(struct.pack(">HHI", 0x8000 * stall, size, low) for stall, size, low in triples)


@pytest.mark.parametrize(("offset", "size"), [(0, 0), (3, 1), (6, 2), (4, 4), (8, 8), (16, 48), (0, 16384)])
def test_get_and_put_move_just_the_bytes_named(offset, size):
    target = bytearray(1 << 15)
    spu = machine(
        f"""
        dma {GET}, {BUFFER + offset}, {0x5_0000_0000 + offset}, {size}
        dma {PUTF}, {BUFFER + offset}, {0x100020 + offset}, {size}
        await 1
        """,
        memory={0x5_0000_0000: DATA, 0x100000: target},
    )
    assert spu.call("f").warnings == []
    expected = (bytes(offset) + DATA[offset : offset + size]).ljust(20000, b"\0")
    assert spu.mem_read(BUFFER, 20000) == expected
    assert target == (bytes(32) + expected).ljust(len(target), b"\0")


def test_a_transfer_wraps_in_the_local_store_and_spans_neighbouring_buffers():
    first, second = np.zeros(4, ">u4"), bytearray(16)
    spu = machine(f"dma {PUT}, 0x3fff0, 0, 32", memory={0: first, 16: second})
    spu.mem_write(0x3FFF0, DATA[:16])
    spu.call("f")
    assert first.tobytes() + second == DATA[:16] + spu.mem_read(0, 16)


@pytest.mark.parametrize("engine", ["reference", "jit"])
def test_code_that_arrives_by_dma_runs(engine):
    overlays = b"".join(struct.pack(">4I", 0x40800003 | value << 7, 0x35000100, 0, 0) for value in (11, 22))
    spu = machine(
        "".join(
            f"dma {GET}, {BUFFER}, {16 * n}, 16\nawait 1\nsync\nbrasl $2, {BUFFER}\nlr ${4 + n}, $3\n"
            for n in range(2)
        ),
        engine=engine,
        memory=overlays,
    )
    spu.call("f")
    assert preferred(spu, 4, 5) == [11, 22]


def dma_cycles(*commands):
    """From the first command's issue to that of the read of the tag status."""
    run = machine("\n".join(commands) + "\nawait -1", memory=DATA).call("f", trace=True)
    return run.issue_cycles[-2] - run.issue_cycles[14]


def test_dmas_time_follows_from_latency_pace_and_lines_in_flight():
    large_get, large_put = 8 * 470 + 15 * 16, 262 + 127 * 18
    assert dma_cycles(f"dma {GET}, {BUFFER}, 0, 16") == 470
    assert dma_cycles(f"dma {GET}, {BUFFER}, 112, 32") == 470 + 16
    assert dma_cycles(f"dma {GET}, {BUFFER}, 0, 16384") == large_get
    assert dma_cycles(f"dma {PUT}, {BUFFER}, 0, 16384") == large_put
    assert (
        dma_cycles(f"dma {GET}, {BUFFER}, 0, 16384", f"dma {PUTF}, {LIST}, 0, 16384") == large_get + large_put
    )


def test_a_put_reads_its_source_late():
    target = bytearray(16384)
    spu = machine(
        f"dma {PUT}, {BUFFER}, 0, 16384\nil $9, -1\nstqa $9, {BUFFER + 16368}\nawait 1", memory=target
    )
    assert [warning.topic for warning in spu.call("f").warnings] == ["dma-race"]
    assert target[-16:] == b"\xff" * 16


def test_a_signal_has_four_bytes():
    with pytest.raises(SpuError, match="a signal has 4 bytes"):
        machine(f"dma 0xa0, {BUFFER}, 0, 16", memory=DATA).call("f")


def test_every_race_is_found_however_many_buffers_are_in_flight():
    gets = "".join(f"dma {GET}, {BUFFER + 32 * n}, 0, 16\n" for n in range(300))
    spu = machine(
        f"{gets}lqa $9, {BUFFER}\nlqa $9, {BUFFER + 32}\nlqa $9, {BUFFER + 16}\nawait 1", memory=DATA
    )
    assert [warning.topic for warning in spu.call("f").warnings] == ["dma-race"] * 2


def test_the_seventeenth_command_waits_for_room():
    put = f"dma {PUT}, {BUFFER}, 0, 16384\n"
    spu = machine(f"{put * 16}rchcnt $3, $MFC_Cmd\nstop 1\n{put}", memory=DATA)
    run = spu.call("f")
    assert run.value == 0 and run.cycles < 1000
    assert spu.resume().cycles > 262 + 127 * 18


def test_lists_gather_and_scatter_with_each_element_in_a_new_quadword():
    target = bytearray(256)
    spu = machine(
        f"dma {GETL}, {BUFFER}, {LIST}, 32\nawait 1\ndma {PUTL}, {BUFFER}, {LIST + 32}, 16\nawait 1",
        memory={0: DATA, 0x100000: target},
    )
    gather = elements((0, 32, 0x400), (0, 4, 0x208), (0, 0, 0), (0, 16, 0x10))
    spu.mem_write(LIST, gather + elements((0, 16, 0x100080), (0, 16, 0x100000)))
    assert spu.call("f").warnings == []
    assert (
        spu.mem_read(BUFFER, 64) == DATA[0x400:0x420] + bytes(8) + DATA[0x208:0x20C] + bytes(4) + DATA[16:32]
    )
    assert target == DATA[0x410:0x420] + bytes(112) + DATA[0x400:0x410] + bytes(112)


def test_a_stalled_list_holds_back_what_is_fenced_and_is_read_again_when_acknowledged():
    spu = machine(
        f"""
        dma {GETL}, {BUFFER}, {LIST}, 16, 4
        dma {GETF}, {BUFFER + 32}, 0x300, 16, 4
        dma {GET}, {BUFFER + 48}, 0x400, 16, 4
        rdch $3, $MFC_RdListStallStat
        stop 1
        put MFC_WrListStallAck, 4
        await 16
        """,
        memory=DATA,
    )
    spu.mem_write(LIST, elements((1, 16, 0x100), (0, 16, 0)))
    assert spu.call("f").value == 16
    assert spu.mem_read(BUFFER, 64) == DATA[0x100:0x110] + bytes(32) + DATA[0x400:0x410]
    spu.mem_write(LIST + 8, elements((0, 16, 0x200)))
    assert spu.resume().reason == "return"
    assert spu.mem_read(BUFFER, 64) == b"".join(DATA[at : at + 16] for at in (0x100, 0x200, 0x300, 0x400))


def test_awaiting_a_stalled_list_is_a_deadlock_that_is_named():
    spu = machine(f"dma {GETL}, {BUFFER}, {LIST}, 16\nawait 1", memory=DATA)
    spu.mem_write(LIST, elements((1, 16, 0), (0, 16, 0)))
    assert "a list with its tag is stalled" in spu.call("f").message


INCREMENT = f"""
    dma {GETLLAR}, {BUFFER}, 128, 128
    rdch $4, $MFC_RdAtomicStat
    lqa $5, {BUFFER}
    ai $5, $5, 1
    stqa $5, {BUFFER}
    stop 1
    dma {PUTLLC}, {BUFFER}, 128, 128
    rdch $3, $MFC_RdAtomicStat
"""


@pytest.mark.parametrize(
    ("meanwhile", "lost"),
    [
        (lambda spu, memory: None, False),
        (lambda spu, memory: spu.host.mem_write(127, b"x"), False),
        (lambda spu, memory: spu.host.mem_write(255, b"\0"), True),
        (lambda spu, memory: memory.__setitem__(200, 1), True),
    ],
)
def test_a_conditional_put_fails_if_the_line_was_written(meanwhile, lost):
    memory = bytearray(256)
    spu = machine(INCREMENT, memory=memory)
    spu.call("f")
    meanwhile(spu, memory)
    assert spu.resume().warnings == []
    assert (preferred(spu, 3, 4), memory[131]) == ([lost, 4], not lost)


def test_two_machines_that_share_memory_see_each_other():
    memory = bytearray(256)
    first, second = machine(INCREMENT, memory=memory), machine(INCREMENT, memory=memory)
    first.call("f"), second.call("f")
    assert (second.resume().value, first.resume().value, memory[131]) == (0, 1, 1)


def test_a_lost_reservation_is_an_event():
    spu = machine(
        f"put SPU_WrEventMask, 0x400\ndma {GETLLAR}, {BUFFER}, 0, 128\nrdch $3, $SPU_RdEventStat", memory=128
    )
    assert spu.call("f").reason == "blocked"
    spu.host.mem_write(5, b"!")
    assert spu.resume().value == 0x400


def test_unconditional_puts_of_a_line_and_a_conditional_one_without_a_reservation():
    spu = machine(
        f"""
        dma {PUTLLC}, {BUFFER}, 0, 128
        rdch $3, $MFC_RdAtomicStat
        dma {PUTLLUC}, {BUFFER}, 128, 128
        rdch $4, $MFC_RdAtomicStat
        dma {PUTQLLUC}, {BUFFER}, 256, 0, 2
        await 4
        """,
        memory=384,
    )
    spu.mem_write(BUFFER, DATA[:128])
    spu.call("f")
    assert (preferred(spu, 3, 4), spu.host.mem_read(0, 384)) == ([1, 2], bytes(128) + DATA[:128] * 2)


GETTING, PUTTING = f"dma {GET}, {BUFFER}, 0, 64, 1\n", f"dma {PUT}, {BUFFER}, 0, 64, 1\n"
LOAD, STORE = f"lqa $3, {BUFFER + 48}\n", f"stqa $3, {BUFFER}\n"


@pytest.mark.parametrize("engine", ["reference", "jit"])
@pytest.mark.parametrize(
    ("code", "warning"),
    [
        (GETTING + LOAD, "a load from the buffer of a get (64 bytes at 0x10000) before tag 1 was awaited"),
        (GETTING + STORE, "a store to the buffer of a get"),
        (PUTTING + STORE, "a store to the buffer of a put"),
        (GETTING + "await 1\n" + LOAD, "a load from"),  # the wrong tag
        (GETTING + "await 2, 0\n" + LOAD, "a load from"),  # asked, but it was not done
        (GETTING + "il $9, 99\n1: ai $9, $9, -1\nbrnz $9, 1b\n" + LOAD, "a load from"),  # done, but by luck
        (GETTING + PUTTING, "a put uses the buffer of a get"),
        (PUTTING + f"dma {GETF}, {BUFFER}, 0, 64, 2", "a getf uses the buffer of a put"),
        (GETTING + "await 2\n" + LOAD + STORE, None),
        (GETTING + f"lqa $3, {BUFFER + 64}\nstqa $3, {BUFFER - 16}", None),
        (PUTTING + LOAD + PUTTING, None),
        (PUTTING + f"dma {GETB}, {BUFFER}, 0, 32, 1\ndma {GET}, {BUFFER + 32}, 0, 32, 1", None),
        (GETTING + f"dma {BARRIER}, 0, 0, 0, 5\nawait 32\n" + LOAD, None),
    ],
)
def test_a_buffer_must_not_be_touched_before_its_tag_is_awaited(code, warning, engine):
    warnings = machine(code, engine=engine, memory=DATA).call("f").warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (f"{GET}, {BUFFER}, 0, 24", "DMA get: the size is 24"),
        (f"{GET}, {BUFFER}, 0, 16400", "the size is 16400"),
        (f"{PUT}, {BUFFER + 8}, 8, 16", "DMA put: .* must be multiples of 16"),
        (f"{GET}, {BUFFER + 4}, 8, 4", "agree in their last 4 bits"),
        (f"{GET}, {BUFFER}, 0, 16, 32", "the tag is 32"),
        (f"{GETL}, {BUFFER}, {LIST + 4}, 8", "DMA getl: the list has 8 bytes at 0x20004"),
        (
            f"{PUT}, {BUFFER}, 48, 32",
            "DMA put: 32 bytes at 0x30 are outside main memory, which is 0x0 to 0x3f",
        ),
        (f"{GETLLAR}, {BUFFER}, 0, 128", "DMA getllar: 128 bytes at 0x0 are outside"),
        (f"0x28, {BUFFER}, 0, 16", "0x28 is not an MFC command"),
    ],
)
def test_a_bad_command_is_an_error_and_writes_nothing(command, complaint):
    memory = bytearray(DATA[:64])
    with pytest.raises(SpuError, match=complaint):
        machine(f"dma {command}", memory=memory).call("f")
    assert memory == DATA[:64]


def test_dma_without_main_memory_says_so():
    with pytest.raises(SpuError, match="the machine was given none"):
        machine(GETTING).call("f")
