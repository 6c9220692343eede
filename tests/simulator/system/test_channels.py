import pytest
from helpers.channel_code import GET, machine, preferred

from spulab import Host, SpuError


def test_the_decrementer_ticks_every_forty_cycles_and_across_calls():
    spu = machine("""
        put SPU_WrDec, 1000
        il $5, 200
    1:  ai $5, $5, -1
        brnz $5, 1b
    read: rdch $3, $SPU_RdDec
    """)
    run = spu.call("f", trace=True)
    written, read = run.issue_cycles[2], run.issue_cycles[-2]
    assert read > 3900
    assert run.result == (1000 - (read // 40 - written // 40), 0, 0, 0)
    assert spu.call("read").value == 1000 - run.cycles // 40


def test_waiting_for_the_decrementer_takes_simulated_time():
    spu = machine("""
        put SPU_WrEventMask, 0x20
        put SPU_WrDec, 1000
        rchcnt $3, $SPU_RdEventStat
        rdch $4, $SPU_RdEventStat
        rdch $5, $SPU_RdDec
        put SPU_WrEventAck, 0x20
        rchcnt $6, $SPU_RdEventStat
        rdch $7, $SPU_RdEventMask
    """)
    run = spu.call("f")
    assert preferred(spu, 3, 7) == [0, 0x20, 0xFFFFFFFF, 0, 0x20]
    assert 40_000 < run.stalls["channel"] < 40_080 and run.cycles > 40_040


def test_acknowledging_its_event_while_masked_stops_the_decrementer():
    spu = machine("put SPU_WrDec, 77\nput SPU_WrEventAck, 0x20\n.rept 200\nnop\n.endr\nrdch $3, $SPU_RdDec")
    assert spu.call("f").value == 77


def test_mailboxes():
    spu = machine("""
        rchcnt $3, $SPU_RdInMbox
        rdch $4, $SPU_RdInMbox
        rdch $5, $SPU_RdInMbox
        rchcnt $6, $SPU_RdInMbox
        wrch $SPU_WrOutMbox, $5
        wrch $SPU_WrOutMbox, $4
        wrch $SPU_WrOutIntrMbox, $4
    """)
    spu.host.send(10, -1, 12, 13, 14)
    assert spu.call("f").reason == "return"
    assert preferred(spu, 3, 6) == [4, 10, 0xFFFFFFFF, 3]
    assert (spu.host.mailbox, spu.host.interrupt_mailbox) == ([0xFFFFFFFF, 10], [10])


def test_a_read_of_an_empty_mailbox_pauses_and_costs_nothing():
    code = "il $4, 5\nrdch $3, $SPU_RdInMbox\na $3, $3, $4"
    paused, ready = machine(code), machine(code)
    for run in paused.call("f"), paused.resume():
        assert (run.reason, run.code, run.pc) == ("blocked", 29, paused.program.symbols["f"] + 4)
    assert "channel 29 (SPU_RdInMbox): the inbound mailbox is empty" in run.message
    paused.host.send(37)
    ready.host.send(37)
    assert paused.resume().to_dict() == ready.call("f").to_dict()
    assert paused.regs[3, 0] == 42


def test_a_loop_that_only_polls_pauses_too():
    spu = machine("1: rchcnt $3, $SPU_RdInMbox\nbrz $3, 1b\nrdch $3, $SPU_RdInMbox")
    assert spu.call("f").reason == "blocked"
    spu.host.send(9)
    assert spu.resume().value == 9


def test_a_loop_that_polls_and_works_goes_on():
    spu = machine("il $4, 1000\n1: rchcnt $3, $SPU_RdInMbox\nai $4, $4, -1\nbrnz $4, 1b")
    assert spu.call("f").reason == "return"


def test_signals_accumulate_until_they_are_read():
    spu = machine("rdch $3, $SPU_RdSigNotify2\nrchcnt $4, $SPU_RdSigNotify2\nrdch $5, $SPU_RdSigNotify1")
    spu.host.signal(2, 1)
    spu.host.signal(2, 4)
    assert spu.call("f").code == 3
    spu.host.signal(1, 0)
    assert spu.resume().reason == "return"
    assert preferred(spu, 3, 5) == [5, 0, 0]


def test_an_event_stays_pending_behind_the_mask_until_it_is_acknowledged():
    spu = machine("""
        rchcnt $3, $SPU_RdEventStat
        put SPU_WrEventMask, 0x210
        rdch $4, $SPU_RdEventStat
        put SPU_WrEventAck, 0x10
        rdch $5, $SPU_RdEventStat
    """)
    spu.host.send(1)
    assert spu.call("f").reason == "blocked"
    spu.host.signal(1, 1)
    spu.resume()
    assert preferred(spu, 3, 5) == [0, 0x10, 0x200]


@pytest.mark.parametrize("sent", [False, True])
def test_bisled_branches_if_an_event_waits(sent):
    spu = machine("put SPU_WrEventMask, 0x10\nil $3, 1\nila $4, 1f\nbisled $5, $4\nil $3, 0\n1:")
    spu.host.send(*[7] * sent)
    assert spu.call("f").value == sent


def test_iret_goes_to_srr0():
    assert machine("il $3, 1\nila $4, 1f\nwrch $SPU_WrSRR0, $4\niret\nil $3, 0\n1:").call("f").value == 1


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("rdch $3, $ch28", r"channel 28 \(SPU_WrOutMbox\) cannot be read"),
        ("wrch $ch8, $3", r"channel 8 \(SPU_RdDec\) cannot be written"),
        ("rdch $3, $ch100", r"channel 100 \(reserved\) cannot be read"),
    ],
)
def test_misuse_is_an_error_with_a_place(code, complaint):
    with pytest.raises(SpuError, match=complaint) as error:
        machine(code).call("f")
    assert error.value.location is not None


def test_counts_of_channels_that_never_block_and_of_reserved_ones():
    spu = machine("rchcnt $3, $SPU_RdDec\nrchcnt $4, $ch100\nrchcnt $5, $MFC_Cmd\nrchcnt $6, $SPU_WrOutMbox")
    spu.call("f")
    assert preferred(spu, 3, 6) == [1, 0, 16, 1]


def test_any_other_stop_can_be_resumed():
    spu = machine("stop 0x1234\nstop 0x2105\n.long 0xffffffff\nstop 0x2007")
    runs = spu.call("f"), spu.resume(), spu.resume()
    assert [(run.reason, run.code) for run in runs] == [("stop", 0x1234), ("stop", 0x2105), ("exit", 7)]


@pytest.mark.parametrize("code", [0x101, 0x102])
def test_a_ps3_thread_exits_with_the_status_in_its_mailbox(code):
    spu = machine(f"put SPU_WrOutMbox, 5\nput SPU_WrOutMbox, -300\nstop {code}")
    run = spu.call("f")
    assert (run.reason, run.code, spu.host.mailbox, run.warnings) == ("exit", -300, [5], [])
    assert "exit status in the outbound mailbox" in machine(f"stop {code}").call("f").warnings[0]


def test_spu_printf():
    spu = machine("""
        stqd $3, -256($1)
        stqd $4, -240($1)
        stqd $5, -224($1)
        stqd $6, -208($1)
        ai $2, $1, -256
        wrch $SPU_WrOutMbox, $2
        put SPU_WrOutIntrMbox, 0x01000000
        rdch $3, $SPU_RdInMbox
        rdch $4, $SPU_RdInMbox
    """)
    spu.call("f", b"%s %d %llx\n\0", b"spu\0", -7, 0x123456789A)
    assert (spu.host.stdout, spu.host.mailbox) == (b"spu -7 123456789a\n", [])
    assert preferred(spu, 3, 4) == [0, 18]


def test_a_snapshot_holds_the_channels_the_dma_in_flight_and_the_host():
    memory = bytearray(range(256))
    spu = machine(
        f"""
        put SPU_WrDec, 500
        dma {GET}, 0x10000, 0, 128, 3
        stop 1
        lqa $5, 0x10000
        await 8
        rdch $3, $SPU_RdInMbox
        rdch $4, $SPU_RdDec
        wrch $SPU_WrOutMbox, $4
        dma 0x20, 0x10000, 128, 128
        """,
        memory=memory,
    )
    spu.host.send(1, 2)
    spu.call("f")
    snapshot, outcomes = spu.snapshot(), []
    for _ in range(3):
        assert (memory, spu.host.mailbox) == (bytes(range(256)), [])
        outcomes.append((spu.resume().to_dict(), spu.regs.tolist(), list(spu.host.mailbox), bytes(memory)))
        spu.restore(snapshot)
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert len(outcomes[0][0]["warnings"]) == 1
    assert outcomes[0][3] == bytes(range(128)) * 2


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda: Host(memory={0: 32, 16: 32}), "at 0x10 overlaps that at 0x0"),
        (lambda: Host(memory={-16: 32}), "64-bit address"),
        (lambda: Host(memory=1 << 40), "from 0 to 1 GiB"),
        (lambda: Host(memory="text"), "a size or a contiguous buffer"),
        (lambda: Host(stdin="text"), "stdin must be binary"),
        (lambda: Host(folder=__file__), "not a folder"),
        (lambda: Host().send(1 << 32), "32-bit integer"),
        (lambda: Host().send(1.5), "32-bit integer"),
        (lambda: Host().signal(3, 0), "are 1 and 2"),
        (lambda: Host(memory=16).mem_read(8, 16), "outside main memory, which is 0x0 to 0xf"),
    ],
)
def test_a_host_refuses_what_it_cannot_use(misuse, complaint):
    with pytest.raises(SpuError, match=complaint):
        misuse()
