"""Whole files: what is chosen, what passes through, symbolic registers, and how the result reads."""

import re

import numpy as np
import pytest
from helpers.random_programs import DATA, assert_same

import spulab

SLOW = "\n".join(f"lqd $5,{16 * n}($4)\nmpy $5,$5,$5\nstqd $5,{16 * n}($4)" for n in range(4))
TWO = f""".global f, g
f: {SLOW}
   bi $0
g: {SLOW}
   lqr $3,table
   bi $0
   nop
   nop
   nop
   nop
   nop
table: .long 1,2,3,4
   .data
message: .asciz "a # b; c"
   .long f, elsewhere
"""


def function_bytes(text, name):
    program = spulab.assemble(text, allow_undefined=True)
    start, span = program.segments[0].address, program.functions[name]
    return span.start % 8, program.segments[0].data[span.start - start :][: 4 * 12]


def test_data_and_undefined_symbols_pass_through():
    scheduled = spulab.schedule(TWO.replace("bi $0", "br tail", 1))
    assert [function.left_alone for function in scheduled.functions[:2]] == [None, None]
    program = spulab.assemble(scheduled.text, allow_undefined=True)
    assert set(program.undefined) == {"elsewhere", "tail"}
    spu = spulab.Spu(program)
    assert spu.mem_read(program.symbols["message"], 9) == b"a # b; c\0"
    spu.call("g", 0, DATA)
    assert spu.regs[3].tolist() == [1, 2, 3, 4]


def test_one_function_can_be_chosen_and_the_other_keeps_its_alignment():
    scheduled = spulab.schedule(TWO, functions=["f"])
    assert [function.name for function in scheduled.functions] == ["f"]
    assert function_bytes(scheduled.text, "g") == function_bytes(TWO, "g")
    assert function_bytes(scheduled.text, "f") != function_bytes(TWO, "f")


def test_a_marked_region_is_all_that_changes():
    text = f".global f\nf: hbr 1f,$0\n{SLOW}\n# spulab: begin\n{SLOW}\n# spulab: end\n{SLOW}\n1: bi $0\n"
    scheduled = spulab.schedule(text)
    lines = [int(number) for number in re.findall(r"line (\d+)", scheduled.text)]
    assert lines[:13] == list(range(2, 15)) and lines[-13:] == list(range(29, 42))
    assert lines != sorted(lines)
    old, new = assert_same(text, scheduled.text, 0, DATA)
    assert new.call_cycles < old.call_cycles and new.mispredicts == 0


def test_the_output_has_macros_expanded_and_comments_cycles_and_lines():
    text = """.global f
.macro square n
    lqd $5,16*\\n($4)   # fetch
    mpy $5,$5,$5
    stqd $5,16*\\n($4)
.endm
f:  square 0
    square 1
    # the answer
    lr $6,$3  /* a copy */
    ai $3,$6,1
    bi $0
"""
    result = spulab.schedule(text, results=1).text
    rows = re.findall(r"^\t(\w+).*# +(\d+)(.*)$", result, re.MULTILINE)
    assert ".macro" not in result and "the answer a copy" in result
    assert [rest for mnemonic, _, rest in rows if mnemonic == "lqd"] == ["  line 3  fetch"] * 2
    run = spulab.Spu(spulab.assemble(result)).call("f", 1, DATA, trace=True)
    assert [int(cycle) for _, cycle, _ in rows] == list(run.issue_cycles)


def test_a_scheduled_file_can_be_scheduled_again():
    text = ".global f; f: lqd $6,0($4); roti $6,$6,8; a $7,$7,$6; xor $8,$8,$7; ai $3,$3,-1; brnz $3,f; bi $0"
    once = spulab.schedule(text).text
    assert_same(text, spulab.schedule(once).text, 9, DATA)


def test_symbolic_registers_get_machine_registers():
    text = """f: il $sum,0
        loop: lqd $x,0($3); mpya $sum,$x,$x,$sum; ai $3,$3,16; ai $4,$4,-1; brnz $4,loop
        lr $3,$sum; bi $0"""
    spu = spulab.Spu(spulab.assemble(spulab.schedule(text).text))
    spu.mem_write(DATA, b"".join(number.to_bytes(4) * 4 for number in range(1, 11)))
    assert spu.call("f", DATA, 10).value == sum(number**2 for number in range(1, 11))


def test_a_leaf_function_spills_what_does_not_fit():
    loads = (f"lqd $v{n},{16 * n}($3); a $4,$4,$v{n}" for n in range(120))
    stores = (f"sf $v{n},$v{n},$4; stqd $v{n},{16 * n}($3)" for n in range(120))
    numbers = np.arange(480, dtype=np.int32).reshape(120, 4)
    expected = numbers.sum(axis=0) - numbers
    scheduled = spulab.schedule("; ".join([".global f; f:", *loads, *stores, "bi $0"]), effort="fast")
    spu = spulab.Spu(spulab.assemble(scheduled.text))
    spu.regs[80:] = 7
    spu.call("f", numbers, 0)
    assert (numbers == expected).all() and (spu.regs[80:] == 7).all()


MANY = "; ".join([*(f"rdch $v{n},$ch29" for n in range(90)), *(f"wrch $ch28,$v{n}" for n in range(90))])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("f: nop\na $3,$3,$typo\nbi $0", {}, "<source>:2: error: $typo is read before anything is written"),
        (
            "f: il $x,1\nbrsl $0,g\nlr $3,$x\nbi $0",
            {},
            "<source>:2: error: $x is still needed after this call",
        ),
        ("f: il $x,1\nila $3,.\nbi $0", {}, "cannot allocate the symbolic registers of f"),
        ("f: il $x,1\nbi $0\ng: bi $0", {"functions": ["g"]}, "$x is outside the code to schedule"),
        (f"f: ai $3,$1,-32; {MANY}; bi $0", {}, "needs more registers than are free"),
        (
            "f: nop\n# spulab: begin\nbi $0",
            {},
            "<source>:2: error: this marked region has no '# spulab: end'",
        ),
        ("f: nop\n# spulab: end\nbi $0", {}, "ends without having begun"),
        ("square: bi $0", {"functions": ["sqare"]}, "there is no function 'sqare'; did you mean 'square'?"),
        ("f: bi $0", {"effort": "most"}, "unknown effort 'most'"),
        ("f: bi $0", {"results": 73}, "from 0 to 72 registers"),
        ("f: bi $0", {"profile": {"format": "other"}}, "this is not a profile"),
        ("f: mpyy $3,$3,$3", {}, "<source>:1: error: unknown mnemonic 'mpyy'"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(text, options, message):
    with pytest.raises(spulab.SpuError, match=re.escape(message)):
        spulab.schedule(text, **options)


@pytest.mark.parametrize("text", ["", "# nothing", ".data; .long 1", "f: br f", "a $3,$4,$5", "f: stop"])
def test_files_with_little_in_them_come_back_the_same(text):
    before, after = (spulab.assemble(source) for source in (text, spulab.schedule(text, results=72).text))
    assert before.symbols == after.symbols
    assert before.segments == after.segments or text == "f: br f"
