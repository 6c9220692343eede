import struct
from pathlib import Path

import numpy as np
import pytest

import spulab
from spulab import SpuError
from spulab.regression.checked_call import Output, checked_call


def call(source, *arguments):
    program = spulab.assemble("f:" + source.replace(";", "\n") + "\nbi $0\n", name="f.s")
    return checked_call(spulab.Spu(program), "f", arguments)


STORE_A_BYTE = "lqd $5,{0}($3); cbd $6,{1}($3); shufb $5,$4,$5,$6; stqd $5,{0}($3)".format


@pytest.mark.parametrize(
    ("source", "arguments", "line", "message"),
    [
        ("il $3,1; il $80,1; il $127,1", [], 2, "f changes $80, $127, which the ABI has a function preserve"),
        ("fsmbi $2,1; xor $99,$99,$2", [], 2, "this reads $99, which nothing wrote"),
        ("fsmbi $2,1; selb $99,$99,$2,$2; fsmbi $2,2; selb $99,$99,$2,$2", [], 4, "f changes $99"),
        ("ai $1,$1,-32; il $3,0", [], 1, "f changes $1"),
        ("stop 0x42", [], None, "f did not return"),
        ("il $5,0; a $3,$3,$4", [1], 2, "this reads $4, which nothing wrote"),
        ("a $5,$9,$9", [], 1, "this reads $9, which nothing wrote"),
        ("brz $3,1f; il $4,1; 1: ai $3,$4,1", [0], 3, "this reads $4, which nothing wrote"),
        ("lnop; lr $3,$20", [], 2, "the result in $3 depends on $20, which nothing wrote"),
        ("stqd $20,0($3)", [bytearray(16)], 1, "argument 1 depends on $20, which nothing wrote"),
        ("lnop; lqd $3,-32($1)", [], 2, "depends on bytes that nothing wrote, in the quadword at -32($1)"),
        ("lqd $5,-32($1); brz $5,1f; lnop; 1:", [], 1, "the number of cycles depends on bytes"),
        ("lqd $5,-32($1); stqd $1,0($5)", [], 1, "how the call ends depends on bytes that nothing wrote"),
        ("lqd $5,-32($1); stqa $5,v; .data; v: .space 16; .text", [], 1, "the program's data depends"),
        ("lqd $3,16($3)", [bytes(16)], 1, "at offset 16 of argument 1 (16 bytes)"),
        ("lqd $3,0($3); rotqbyi $3,$3,4", [bytes(7)], 1, "at offset 0 of argument 1 (7 bytes)"),
        ("lqd $4,0($3); ai $4,$4,1; stqd $4,0($3)", [Output(16)], 1, "argument 1 depends on bytes"),
        ("stqd $3,0($3)", [Output(32)], None, "f does not write the quadword at offset 16 of argument 1"),
        ("lqa $5,0x20000", [], 1, "this loads from 0x20000"),
        (
            "lnop; stqd $3,128($3)",
            [bytearray(128), bytearray(128)],
            2,
            "offset 128 of argument 1, a buffer of 128",
        ),
        ("stqd $3,-16($4)", [bytearray(16), bytearray(16)], 1, "this writes to offset -16 of argument 2"),
        (
            STORE_A_BYTE(0, 5),
            [bytearray(5), 7],
            4,
            "this writes to offset 5 of argument 1, a buffer of 5 bytes",
        ),
        ("stqd $3,0($3)", [bytes(16)], 1, "argument 1, which is read-only"),
        (STORE_A_BYTE(0, 5), [bytearray(5), 0], 4, "this writes to offset 5 of argument 1"),
        ("il $4,0; stqd $4,16($3)", [bytearray(16)], 2, "this writes to offset 16 of argument 1"),
        ("stqa $0,0", [], 1, "this writes to 0x0 (f), outside the buffers"),
        ("stqa $0,0x30000", [], 1, "this writes to 0x30000, outside the buffers"),
        ("stqd $0,32($1)", [], 1, "the caller's frame, 32 bytes above its $1"),
        ("stqd $0,0($1)", [], 1, "the caller's frame, 0 bytes above its $1"),
        ("stqd $0,-2048($1)", [], 1, "outside the buffers"),
    ],
)
def test_a_fault_is_named_at_its_line(source, arguments, line, message):
    with pytest.raises(SpuError) as error:
        call(source, *arguments)
    assert message in str(error.value)
    assert line is None or error.value.location == ("f.s", line)


@pytest.mark.parametrize(
    ("source", "arguments", "value"),
    [
        ("stqd $0,16($1); stqd $80,-16($1); il $80,5; ai $3,$80,1; lqd $80,-16($1)", [], 6),
        ("lr $9,$80; il $80,2; lr $3,$80; lr $80,$9", [], 2),
        ("xor $5,$5,$5; ai $3,$5,3", [], 3),
        ("stqd $3,-2000($1); lqd $3,-2000($1)", [4], 4),
        ("stqd $1,-8000($1); il $2,-8000; a $1,$1,$2; stqd $3,32($1); lqd $3,32($1); lqd $1,0($1)", [4], 4),
        (
            "lqd $5,-16($1); cwd $6,0($1); shufb $5,$3,$5,$6; stqd $5,-16($1); lqd $3,-16($1)",
            [9],
            9,
        ),
        (STORE_A_BYTE(0, 4) + "; il $3,0", [bytearray(5), 7], 0),
        ("lqd $4,16($3); lqd $3,0($3)", [struct.pack(">4I", 8, 0, 0, 0)], 8),
        ("stqr $3,v; lqr $3,v; bi $0; .align 4; v: .space 16", [5], 5),
        ("fa $3,$3,$4", [1.0, 2.0], 0x40400000),
    ],
)
def test_what_real_code_does_is_no_fault(source, arguments, value):
    assert call(source, *arguments).value == value


def test_a_void_function_may_leave_anything_in_its_registers():
    assert call("lqd $3,-16($1); stqd $3,-32($1)").instructions == 3


def test_the_program_sees_one_call_and_the_caller_gets_its_buffers():
    source = """f: lqa $5,count; ai $5,$5,1; stqa $5,count; stqd $5,0($3); wrch $SPU_WrOutMbox,$5; bi $0
                .data; .align 4; count: .space 16"""
    program = spulab.assemble(source)
    spu, array, output = spulab.Spu(program), np.zeros(4, np.uint32), Output(16)
    checked_call(spu, "f", [array])
    assert spu.host.mailbox.pop() == 1 and not spu.host.mailbox
    run = checked_call(spu, "f", [output])
    assert array.tolist() == [1] * 4 and output == struct.pack(">4I", 2, 2, 2, 2)
    assert spu.mem_read(run.buffers[0].start, 16) == output
    assert run.call_cycles == spulab.Spu(program).call("f", bytearray(16)).call_cycles


def test_an_endless_loop_ends(monkeypatch):
    monkeypatch.setattr("spulab.regression.checked_call.MOST_INSTRUCTIONS", 1000)
    with pytest.raises(SpuError, match="f did not return: still running after 1,000 instructions"):
        call("br f")


def test_a_lost_return_address_is_waited_for_only_once(monkeypatch):
    monkeypatch.setattr("spulab.regression.checked_call.MOST_INSTRUCTIONS", 1000)
    resumes, resume = [], spulab.Spu.resume
    monkeypatch.setattr(
        spulab.Spu, "resume", lambda spu, **limits: resume(resumes.append(spu) or spu, **limits)
    )
    with pytest.raises(SpuError, match="did not return: still running"):
        call("brsl $0,1f; bi $0; 1: bi $0")
    assert len(resumes) == 1


@pytest.mark.toolchain
def test_what_the_host_writes_is_held_to_the_buffers_too(tmp_path):
    (tmp_path / "a.c").write_text(
        '#include <stdio.h>\nvoid f(char *text, int n) { sprintf(text, "%03d", n); }'
    )
    spu, text = spulab.Spu(spulab.load(tmp_path / "a.c")), Output(4)
    checked_call(spu, "f", [text, 7])
    assert text == b"007\0"
    with pytest.raises(
        SpuError, match="host call or DMA writes to offset 3 of argument 1, a buffer of 3 bytes"
    ):
        checked_call(spu, "f", [Output(3), 7])


C_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int order(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }
int sorted_copy(char *to, const char *from, int size)
{
    char big[9000], *heap = malloc(size);
    memcpy(heap, from, size);
    qsort(heap, size, 1, order);
    memcpy(big + 1, heap, size);
    memcpy(to, big + 1, size);
    printf("%d\n", size);
    return strlen(from);
}
int forgetful(int n) { volatile int a[8]; int i; for (i = 0; i < n; i++) a[i] = i; return a[5]; }
"""


@pytest.mark.toolchain
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_compiled_code_and_the_c_library_pass_and_real_faults_do_not(tmp_path, level):
    Path(tmp_path, "a.c").write_text(C_SOURCE)
    spu = spulab.Spu(spulab.load(tmp_path / "a.c", cflags=level))
    for _ in range(2):
        to = Output(5)
        assert checked_call(spu, "sorted_copy", [to, b"spulab\0", 5]).value == 6 and to == b"alpsu"
    assert spu.host.stdout == b"5\n5\n"
    with pytest.raises(SpuError, match="this writes to offset 4 of argument 1"):
        checked_call(spu, "sorted_copy", [Output(4), b"spulab\0", 5])
    assert checked_call(spu, "forgetful", [6]).value == 5
    with pytest.raises(SpuError, match=r"the result in \$3 depends on bytes that nothing wrote"):
        checked_call(spu, "forgetful", [5])
