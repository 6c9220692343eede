"""Several SPUs on one clock, and interrupts. What a PS3 does is from CellGov's probes."""

import struct

import pytest
from helpers.channel_code import GET, GETL, GETLLAR, PUT, PUTF, PUTLLC, machine, program

import spulab
from spulab import Cell, Host, SpuError

BUFFER, WINDOW = 0x10000, 0xF0000000
ENGINES = ("reference", "jit")


def spin(count):
    return f"il $20,{count}; 9: mpy $21,$20,$20; a $22,$22,$21; ai $20,$20,-1; brnz $20,9b\n"


def cell_of(*bodies, memory=1 << 16, **options):
    return Cell([program(body) for body in bodies], host=Host(memory=memory), **options)


def everything(cell):
    return cell.to_dict(), [spu.regs.tolist() for spu in cell.spus], cell.host.mem_read(0, 4096)


def the_same_however_it_runs(*bodies):
    """On both engines, and paused every few cycles or at every instruction."""
    cells = [cell_of(*bodies, engine=engine) for engine in (*ENGINES, "auto", "auto")]
    for spu in cells[3].spus:
        spu.hook_add(spulab.Hook.CODE, lambda *_: None)
    for cell in cells:
        cell.start(call="f")
        for _ in range(40 * (cell is cells[2])):
            cell.wait_cycles(97)
        cell.finish()
    assert all(everything(cell) == everything(cells[0]) for cell in cells)
    return cells[0]


def test_each_spu_has_its_arguments_registers_and_cycles():
    cell = cell_of(*["1: a $5,$5,$3; ai $3,$3,-1; brnz $3,1b"] * 3)
    runs = cell.run([(10,), (30,), (20,)], call="f")
    assert [int(spu.regs[5, 0]) for spu in cell.spus] == [55, 465, 210]
    assert cell.cycles == runs[1].cycles == spulab.Spu(cell.spus[1].program).call("f", 30).cycles


def test_a_chip_of_one_times_dma_as_a_lone_spu_does():
    body = f"""dma {GET}, {BUFFER}, 16, 4096, 1; dma {PUTF}, {BUFFER}, 8192, 4096, 1
        dma {GET}, 0x20000, 0, 128, 2; await 4; {spin(9)} await 2
        dma {GETL}, {BUFFER}, 0x30000, 32; await 1"""
    cell, spu = cell_of(body), machine(body, memory=1 << 16)
    for each in (cell.spus[0], spu):
        each.mem_write(0x30000, struct.pack(">8I", *[256, 512] * 4))
    assert cell.run(call="f")[0].to_dict() == spu.call("f").to_dict()


COUNT = f"""il $9,8
    1: dma {GETLLAR}, {BUFFER}, 0, 128; rdch $4,$MFC_RdAtomicStat
    lqa $5,{BUFFER}; ai $5,$5,1; stqa $5,{BUFFER}
    dma {PUTLLC}, {BUFFER}, 0, 128; rdch $4,$MFC_RdAtomicStat; a $6,$6,$4; brnz $4,1b
    ai $9,$9,-1; brnz $9,1b"""


def test_each_has_its_own_reservation():
    cell = the_same_however_it_runs(*[COUNT] * 4)
    assert cell.host.mem_read(0, 4) == (32).to_bytes(4)
    assert sum(int(spu.regs[6, 0]) for spu in cell.spus) > 0, "some putllc must have failed"


@pytest.mark.parametrize("command", [0xA0, PUT])
def test_a_signal_reaches_another_spu(command):
    sender = f"""{spin(50)} il $3,77; stqa $3,{BUFFER}
        dma {command}, {BUFFER + 12}, {WINDOW + 0x15400C}, 4; await 1"""
    cell = the_same_however_it_runs(sender, "rdch $3,$SPU_RdSigNotify1")
    assert cell.spus[1].regs[3, 0] == 77
    assert abs(cell.spus[1].cycles - cell.spus[0].cycles) < 10
    assert cell.runs[1].dma.limit == "waiting"


def test_a_put_reaches_a_local_store_in_its_cycle_and_a_get_sees_it_as_it_then_is():
    sender = f"""{spin(30)} il $3,1; stqa $3,{BUFFER}
        dma {PUT}, {BUFFER}, {WINDOW + 0x100000 + BUFFER}, 16; await 1"""
    counter = f"1: ai $4,$4,1; stqa $4,0x20000; lqa $3,{BUFFER}; brz $3,1b"
    reader = f"dma {GET}, {BUFFER}, {WINDOW + 0x120000}, 16; await 1; lqa $3,{BUFFER}"
    cell = the_same_however_it_runs(sender, counter, reader)
    assert 0 <= cell.spus[1].cycles - cell.spus[0].cycles < 40
    pace = cell.spus[1].cycles / int(cell.spus[1].regs[4, 0])
    assert cell.spus[2].regs[3, 0] == pytest.approx(cell.spus[2].cycles / pace, abs=1.5)


def test_python_drives_mailboxes_that_hold_one_word_and_resumes_a_stop():
    worker = (
        "rdch $3,$SPU_RdInMbox; a $3,$3,$3; wrch $SPU_WrOutMbox,$3; wrch $SPU_WrOutMbox,$3; stop 7; il $3,5"
    )
    cell = cell_of(worker, spin(20000), latency=500)
    cell.start(call="f")
    cell.spus[0].host.send(21)
    assert cell.read_mailbox(0) == 42
    assert 500 < cell.cycles < 520 and cell.cycles - 20 < cell.spus[1].cycles <= cell.cycles
    assert cell.spus[0].host.mailbox == [], "the second word waits until the first is read"
    assert (cell.read_mailbox(0), cell.wait_for_stop(0).code) == (42, 7)
    cell.wait_cycles(1000)
    cell.resume(0)
    run = cell.finish()[0]
    assert run.value == 5 and run.cycles > 2000
    assert run.cycles == run.instructions - run.dual_issues + run.stall_cycles


def test_python_waits_for_a_word_and_a_snapshot_takes_the_chip_back():
    cell = cell_of(*[COUNT] * 2, latency=0)
    cell.start(call="f")
    cell.wait_for_word(0, 3)
    snapshot = cell.snapshot()
    cell.finish()
    first = everything(cell)
    cell.restore(snapshot)
    assert cell.host.mem_read(0, 4) == (3).to_bytes(4)
    cell.finish()
    assert everything(cell) == first


POLL = f"1: dma {GET}, {BUFFER}, 256, 16; await 1; lqa $3,{BUFFER}; brz $3,1b"


@pytest.mark.parametrize("engine", ENGINES)
def test_when_nothing_can_go_on_it_says_who_waits_for_what(engine):
    cell = cell_of("rdch $3,$SPU_RdSigNotify2", POLL, f"1: lqa $3,{BUFFER}; brz $3,1b", "nop", engine=engine)
    with pytest.raises(SpuError, match="no SPU can go on") as error:
        cell.run(call="f")
    wanted = ("signal 2 was not sent", "the address 0x100", "its local store", "returned")
    assert all(words in note for words, note in zip(wanted, error.value.notes, strict=True))
    cell.spus[0].host.signal(2, 1)
    cell.host.mem_write(256, b"flag")
    cell.spus[2].mem_write(BUFFER, b"flag")
    assert [run.reason for run in cell.finish()] == ["return"] * 4


def test_polling_ends_when_another_spu_puts_the_flag():
    setter = f"{spin(2000)} il $3,1; stqa $3,{BUFFER}; dma {PUT}, {BUFFER}, 256, 16; await 1"
    cell = the_same_however_it_runs(POLL, setter)
    assert 0 < cell.spus[0].cycles - cell.spus[1].cycles < 1100 and not cell.runs[0].warnings


def test_a_lone_spu_that_polls_main_memory_is_blocked_on_that_address():
    spu = machine(POLL, memory=512)
    run = spu.call("f")
    assert run.reason == "blocked" and "0x100" in run.message and run.cycles < 50_000
    spu.host.mem_write(256, b"flag")
    assert spu.resume().reason == "return"


def test_transfers_of_two_spus_that_overlap_are_a_race():
    put, get = (f"dma {command}, {BUFFER}, 0, 4096; await 1" for command in (PUT, GET))
    assert "a put of SPU 0 use the same 4096 bytes" in cell_of(put, get).run(call="f")[1].warnings[0]
    for bodies in ((get, get), (put, spin(100) + get)):
        assert [run.warnings for run in cell_of(*bodies).run(call="f")] == [[], []]


def test_two_puts_to_one_local_store_are_a_race():
    put = f"dma {PUT}, {BUFFER}, {WINDOW + 0x208000}, 4096; await 1"
    assert "4096 bytes of SPU 2's local store" in cell_of(put, put, "nop").run(call="f")[1].warnings[0]


def test_python_sees_a_word_that_is_soon_replaced():
    puts = (f"il $3,{n}; stqa $3,{BUFFER}; dma {PUT}, {BUFFER}, 0, 16; await 1" for n in range(1, 9))
    cell = cell_of("\n".join(puts))
    cell.start(call="f")
    cell.wait_for_word(0, 3)
    assert 3 < cell.host.mem_read(3, 1)[0] < 8


@pytest.mark.parametrize("engine", ENGINES)
def test_spus_that_only_spin_are_found_long_before_a_limit(engine):
    cell = cell_of(*[f"1: lqa $3,{BUFFER}; brz $3,1b"] * 2, engine=engine, max_cycles=10**7)
    with pytest.raises(SpuError, match="no SPU can go on"):
        cell.run(call="f")


def test_a_put_that_is_never_awaited_gets_a_warning():
    run = machine(f"dma {PUT}, {BUFFER}, 0, 128, 3; stop 0x2000", memory=128).call("f")
    assert "this put was never awaited (tag 3)" in run.warnings[0]


def test_thread_events_yield_and_group_exit():
    body = """put SPU_WrOutMbox, 55; put SPU_WrOutIntrMbox, 0x0a000021; rdch $10,$SPU_RdInMbox
        put SPU_WrOutMbox, 56; put SPU_WrOutIntrMbox, 0x0b000000; rdch $11,$SPU_RdInMbox; stop 0x100
        put SPU_WrOutMbox, 1; stop 0x111; rdch $12,$SPU_RdInMbox
        put SPU_WrOutMbox, 2; stop 0x110; rdch $13,$SPU_RdInMbox
        put SPU_WrOutMbox, 1; stop 0x110; .irp r,14,15,16,17; rdch $\\r,$SPU_RdInMbox; .endr
        put SPU_WrOutMbox, 9; stop 0x101"""
    cell = cell_of(body, "1: ai $3,$3,1; br 1b")
    host = cell.spus[0].host
    host.connect(10)
    host.bind(1)
    cell.start(call="f")
    assert cell.wait_for_event(0) == (10, 33, 55)
    host.send_event(1, 5, 6, 7)
    assert [(run.reason, run.code) for run in cell.finish()] == [("exit", 9)] * 2
    assert cell.spus[0].regs[10:18, 0].tolist() == [0, 0x80010016, 0x8001000A, 0x80010002, 0, 5, 6, 7]
    assert abs(cell.spus[0].cycles - cell.spus[1].cycles) < 20


def test_a_signal_register_can_overwrite():
    spu = machine("rdch $3,$SPU_RdSigNotify1")
    spu.host.signal_mode(1, "overwrite")
    spu.host.signal(1, 1)
    spu.host.signal(1, 4)
    assert spu.call("f").value == 4


def interruptible(mask, main, again=""):
    """The handler counts in `$14`, and leaves what it saw in `$10` to `$13`."""
    return f"""
    .pushsection .init,"ax"
        rdch $10,$SPU_RdMachStat; rdch $11,$SPU_RdSRR0; rdch $12,$SPU_RdEventStat; wrch $SPU_WrEventAck,$12
        a $13,$13,$20; ai $14,$14,1; {again}
        irete
    .popsection
        put SPU_WrEventMask, {mask}; ila $9,1f; bie $9
    1:  {main}
        rdch $15,$SPU_RdMachStat; ila $9,1f; .long 0x350c0480 # both D and E
    1:  rdch $16,$SPU_RdMachStat"""


def test_a_timer_interrupts_the_same_instruction_on_both_engines_and_in_a_cell():
    long_block = spin(40).replace("a $22,$22,$21;", "a $22,$22,$21;" * 90)
    body = interruptible(0x20, f"put SPU_WrDec, 9; {long_block}", "put SPU_WrDec, 7")
    cell = the_same_however_it_runs(body)
    for engine in ENGINES:
        spu = machine(body, engine=engine)
        assert spu.call("f").to_dict() == cell.runs[0].to_dict()
        assert (spu.regs == cell.spus[0].regs).all()
    status, _, cause, _, count, after, at_the_end = spu.regs[10:17, 0].tolist()
    assert (status, cause, after, at_the_end) == (0, 0x20, 1, 0)
    assert count == pytest.approx(spu.cycles / 320, rel=0.25)
    assert spu.regs[22, 0] == 90 * sum(n * n for n in range(41))


def test_another_spus_signal_interrupts_in_the_cycle_in_which_it_lands():
    sender = f"{spin(50)} dma 0xa0, {BUFFER + 12}, {WINDOW + 0x15400C}, 4; await 1"
    cell = the_same_however_it_runs(sender, interruptible(0x200, spin(200)))
    pace = cell.spus[1].cycles / 200
    assert cell.spus[1].regs[14, 0] == 1
    assert 200 - int(cell.spus[1].regs[13, 0]) == pytest.approx(cell.spus[0].cycles / pace, abs=3)


def test_an_interrupt_ends_a_wait_for_a_channel_which_then_goes_on():
    body = interruptible(0x20, "put SPU_WrDec, 100; wait: rdch $3,$SPU_RdInMbox", "put SPU_WrEventMask, 0")
    spu = machine(body)
    run = spu.call("f")
    assert (run.reason, spu.regs[11, 0], spu.regs[14, 0]) == ("blocked", spu.program.symbols["wait"], 1)
    assert 4000 < run.cycles == run.instructions - run.dual_issues + run.stall_cycles


def test_a_loop_that_waits_for_an_interrupt_is_blocked():
    spu = machine(interruptible(0x10, "2: brz $14,2b"))
    assert "waiting for an interrupt" in spu.call("f").message
    spu.host.send(1)
    assert spu.resume().reason == "return"


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda: cell_of(*["nop"] * 9), "1 to 8 programs"),
        (lambda: cell_of("nop").run([1], call="f"), "a list of 1 tuples"),
        (lambda: cell_of("nop").read_mailbox(0), "call start first"),
        (lambda: cell_of("nop").read_mailbox(1), "from 0 to 0"),
        (lambda: cell_of("nop").spus[0].call("f"), "one SPU of a Cell"),
        (
            lambda: cell_of("nop", "1: ai $3,$3,1; br 1b", max_cycles=999).run(call="f"),
            "SPU 1: the run passed",
        ),
        (lambda: cell_of("nop", spin(5) + "heq $0,$0").run(call="f"), "SPU 1: the program halted"),
        (lambda: cell_of(f"dma {GET}, 0, {WINDOW + 0x50000}, 16").run(call="f"), "not in SPU 0's"),
    ],
)
def test_misuse(misuse, complaint):
    with pytest.raises(SpuError, match=complaint):
        misuse()
