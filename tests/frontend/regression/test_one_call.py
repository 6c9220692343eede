"""A checked call runs several times, and must look like one."""

import io

import pytest

import spulab
from spulab import SpuError

DMA = """wrch $MFC_LSA,$4; il $5,0; wrch $MFC_EAL,$5; il $6,16; wrch $MFC_Size,$6; wrch $MFC_TagID,$5
    il $6,{command}; wrch $MFC_Cmd,$6; {meanwhile}; il $6,1; wrch $MFC_WrTagMask,$6; il $6,2
    wrch $MFC_WrTagUpdate,$6; rdch $3,$MFC_RdTagStat""".format


def loaded(spu, text, **options):
    return spu.load(spulab.assemble(f"f: {text}; bi $0"), **options)


def test_hooks_see_one_call_and_serve_it_once(spu):
    queue, seen = [7, 8, 9], []

    def serve(machine, code, _):
        machine.regs[3] = queue.pop(0)
        return True

    machine = loaded(spu, "il $3,0; stop 0x10").machine
    machine.hook_add(spulab.Hook.STOP, serve)
    machine.hook_add(spulab.Hook.CODE, lambda _, address, *rest: seen.append(address))
    assert (spu.call("f", pin=False).value, queue, seen) == (7, [8, 9], [0, 4, 8])


def test_what_the_test_wrote_stays(spu):
    loaded(spu, "il $3,0").machine.mem_write(0x10000, b"keep")
    spu.call("f", pin=False)
    assert spu.machine.mem_read(0x10000, 4) == b"keep"


def test_unwritten_lanes_of_a_result_cannot_be_read(spu):
    run = loaded(spu, "lqd $4,-32($1); fsmbi $5,0x0fff; selb $3,$3,$4,$5").call("f", (1, 2, 3, 4), pin=False)
    assert run.value == 1
    with pytest.raises(SpuError, match="nothing wrote"):
        run.result  # noqa: B018


def test_dma_may_not_send_what_nothing_wrote(spu):
    loaded(spu, "ai $4,$1,-32; " + DMA(command=0x20, meanwhile="lnop"), host=spulab.Host(memory=16))
    with pytest.raises(SpuError, match="nothing wrote"):
        spu.call("f", pin=False)


def test_a_race_fails_unless_its_check_is_skipped(spu):
    loaded(spu, DMA(command=0x40, meanwhile="lqd $7,0($4)"), host=spulab.Host(memory=16))
    with pytest.raises(SpuError, match="before tag 0 was awaited"):
        spu.call("f", 0, bytearray(16), pin=False)
    with pytest.warns(UserWarning, match="before tag 0 was awaited"):
        spu.call("f", 0, bytearray(16), pin=False, skip=["races"])


def test_a_register_may_be_saved_in_static_memory(spu):
    loaded(spu, ".lcomm slot,16; stqa $80,slot; ai $80,$3,1; lr $3,$80; lqa $80,slot")
    assert spu.call("f", 1, pin=False).value == 2


@pytest.mark.toolchain
def test_files_and_streams_change_once(spu, tmp_path):
    (tmp_path / "a.c").write_text(
        '#include <stdio.h>\nint f(void) { FILE *log = fopen("log", "a"); fputc(getchar(), log); fclose(log);'
        ' puts("done"); return remove("old"); }'
    )
    (tmp_path / "old").touch()
    host = spulab.Host(folder=tmp_path, stdin=io.BytesIO(b"abc"), stdout=(printed := io.BytesIO()))
    assert spu.load(tmp_path / "a.c", host=host).call("f", pin=False).value == 0
    assert ((tmp_path / "log").read_text(), printed.getvalue()) == ("a", b"done\n")
