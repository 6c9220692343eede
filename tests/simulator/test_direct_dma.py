"""Transfers that translated code makes by itself, against the reference engine's MFC."""

from random import Random

import pytest

import spulab
from spulab.simulator.jit.direct_dma import DirectDma

MEMORY = {0: 0x8000, 0x8000: 0x4000, 0x20000: 0x8000}


def write(channel, value):
    return f"ila $9,{value}; wrch $MFC_{channel},$9\n"


def work(cycles):
    return f"il $8,{cycles // 6 + 1}; hbrr 2f,1f; 1: ai $8,$8,-1; nop; nop; 2: brnz $8,1b\n"


def transfer(random, *, is_plain):
    """Mostly a command and its wait, with each kind of thing that Python must see in between."""

    def rarely(*choices):
        return "" if is_plain or random.random() < 0.85 else random.choice(choices)

    local, tag = 0x10000 + 16 * random.randrange(64), random.randrange(3)
    size = rarely(4, 0) or random.choice((16, 128, 144, 2048, 16384))
    effective = rarely(0x7F80) or random.choice((0, 0x20000)) + 16 * random.randrange(32)
    code = write("LSA", local) + write("Size", size) + write("TagID", tag)
    code += f"andi $9,$3,0x70; ila $8,{effective}; a $9,$9,$8; wrch $MFC_EAL,$9\n"
    code += write("Cmd", rarely(0x42, 0x21, 0xD0) or random.choice((0x20, 0x40)))
    between = f"lqa $7,{local}\n", f"stqa $3,{local}\n", "rchcnt $7,$MFC_RdTagStat\n", write("Cmd", 0x40)
    code += rarely(*between) + work(random.choice((0, 0, random.randrange(180, 520))))
    code += write("WrTagMask", rarely(7, 8) or 1 << tag) + rarely(*between)
    code += write("WrTagUpdate", rarely("0") or random.choice((1, 2))) + rarely(*between)
    code += rarely(write("WrTagMask", 15)) + "rdch $6,$MFC_RdTagStat; a $5,$5,$6\n"
    return code + f"lqa $7,{local}; a $5,$5,$7; a $5,$5,$3; stqa $5,{local + 16}\n"


def outcome(source, engine, count):
    host = spulab.Host(memory={at: bytearray(Random(at).randbytes(size)) for at, size in MEMORY.items()})
    spu = spulab.Spu(spulab.assemble(source), engine=engine, host=host)
    run = spu.call("f", count)
    memory = [host.mem_read(at, size) for at, size in MEMORY.items()]
    return run.to_dict(), run.profile.to_dict(), spu.regs.tolist(), spu.mem_read(0, 1 << 18), memory


@pytest.fixture
def direct(monkeypatch):
    """The transfers that were made directly."""
    made, count = [], DirectDma._count
    monkeypatch.setattr(DirectDma, "_count", lambda self, *row: made.append(row) or count(self, *row))
    return made


@pytest.mark.parametrize("seed", range(30))
def test_both_engines_agree(seed, direct):
    random, is_plain = Random(seed), seed % 3 == 0
    body = "".join(transfer(random, is_plain=is_plain) for _ in range(3))
    source = f"f: {body} ai $3,$3,-1; brnz $3,f; il $9,1; wrch $SPU_WrEventMask,$9; rchcnt $4,$ch0; bi $0"
    assert outcome(source, "jit", 60) == outcome(source, "reference", 60)
    assert direct or not is_plain


@pytest.mark.parametrize("step", ["ai $3,$3,-1", "ai $3,$3,-1; cgti $4,$3,0; and $3,$3,$4"])
def test_a_loop_that_comes_to_poll_ends_in_the_same_cycle(step, direct):
    get = write("LSA", 0x10000) + write("Size", 16) + write("Cmd", 0x40)
    wait = write("WrTagMask", 1) + write("WrTagUpdate", 2) + "rdch $6,$MFC_RdTagStat"
    source = f"f: {get} {wait}; {step}; {'br f' if 'and' in step else 'brnz $3,f'}; bi $0"
    assert outcome(source, "jit", 300) == outcome(source, "reference", 300)
    assert len(direct) > 250


def test_more_transfers_than_the_log_holds(direct):
    put = write("LSA", 0x10000) + write("Size", 128) + write("Cmd", 0x20)
    wait = write("WrTagMask", 1) + write("WrTagUpdate", 2) + "rdch $6,$MFC_RdTagStat"
    source = f"f: stqa $3,0x10000; {put} {wait}; ai $3,$3,-1; brnz $3,f; bi $0"
    assert outcome(source, "jit", 4200) == outcome(source, "reference", 4200)
    assert len(direct) > 4150
