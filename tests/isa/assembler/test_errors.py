import pytest

from spulab import SpuError, assemble, load


def complaint(source, **options):
    with pytest.raises(SpuError) as caught:
        assemble(source, **{"name": "a.s", **options})
    return caught.value


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("shufbb $3,$4,$5,$6", "unknown mnemonic 'shufbb'; did you mean 'shufb'?"),
        (".algin 3", "unknown directive '.algin'; did you mean '.align'?"),
        ("ai $3,$3,512", "ai: signed immediate 512 is out of range (-512 to 511)"),
        ("ai $3,$3,later ; later = 512", "ai: signed immediate 512 is out of range (-512 to 511)"),
        ("il $3,0x100000000", "out of range"),
        ("a $3,$3,$128", "a: register 128 is out of range (0 to 127)"),
        ("a $3,$3,r4", "'r4' is not a register; write $0 to $127"),
        ("rdch $3,$SPU_RdDc", "'$SPU_RdDc' is not a channel; did you mean 'SPU_RdDec'?"),
        ("ai $3,$3,$4", "expected a number or an address, but $4 is a register"),
        ("a $3,$4", "expected 'a rt,ra,rb'"),
        ("lqd $3,$4", "expected 'lqd rt,imm(ra)'"),
        ("lnop 1", "lnop takes no operands"),
        ("a $3,,$4", "an operand is missing"),
        ("br strat", "undefined symbol 'strat'; did you mean 'start'?"),
        ("br end", "undefined symbol 'end'"),
        ("br 1b", "there is no label '1:' before this '1b'"),
        ("br 1f", "there is no label '1:' after this '1f'"),
        (
            "hbrr 1f,start ; .space 1024 ; 1:",
            "the hinted branch is out of range: it is 257 instructions away",
        ),
        ("start:", "'start' is already defined, at a.s:1"),
        ("start = 1", "'start' is already defined, at a.s:1"),
        (".equiv x,1 ; .set x,2", "'x' is already defined"),
        ("x = y ; y = x ; .long x", "is defined in terms of itself"),
        (".eqv x,x+1 ; .long x", "'x' is defined in terms of itself"),
        (".long 1/0", "division by zero"),
        (".long 1/zero ; zero = 0", "division by zero"),
        (".long (1", "a ')' is missing in '(1'"),
        (".long 1 2", "unexpected '2' in '1 2'"),
        (".long 09", "'09' is not an integer"),
        (".long 1.5", "'1.5' is not an integer"),
        (".long \u22121", "unexpected '\u2212'"),
        (".long start@ppu", "an address in a PPE program"),
        (".byte 256", "0x100 does not fit in 1 byte"),
        (".float 1e39", "1e39 is too large for a 32-bit IEEE number"),
        (".float one", "'one' is not a floating-point number"),
        ('.ascii "open', "this string never ends"),
        ("/* open", "this /* comment never ends"),
        (".byte 1 ; nop", "off a word boundary"),
        (".space later ; later = 4", "'later' must be a number that is known at this point"),
        (".space -1", "'-1' must not be negative"),
        (".org 0", "4 bytes back"),
        (".balign 12", "the alignment 12 is not a power of two"),
        (".align 32", ".balign counts in bytes"),
        (".section .bss ; .long 1", "section .bss holds only zeros"),
        (".section mine ; nop", 'section mine cannot hold code: give it the flags "ax"'),
        (".section mine ; x: .long 1 ; .text ; lqr $3,x", "section mine, which is not loaded"),
        (".popsection", ".popsection has no .pushsection"),
        (".macro m", "this .macro has no .endm"),
        (".rept 2", "this .rept has no .endr"),
        (".if 1", "this condition has no .endif"),
        (".endif", ".endif has no .if before it"),
        (".if 0 ; .else ; .else ; .endif", ".else comes after this condition's .else"),
        (".macro m a ; .endm ; m 1,2", "too many arguments: macro 'm' takes 1"),
        (".macro m a:req ; .endm ; m", "macro 'm' needs a value for 'a'"),
        (".macro m size ; .endm ; m sise=1", "has no parameter 'sise'; did you mean 'size'?"),
        ('.include "absent.inc"', "cannot find the file 'absent.inc'"),
        ('.error "no \\033[2J way"', "no \\x1b[2J way"),
    ],
)
def test_an_error_names_the_line_and_the_cause(statement, cause):
    error = complaint(f"start: nop\n{statement}\nbi $0\n")
    assert str(error).startswith("a.s:2: error: ")
    assert cause in error.cause


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("#error not for us", "#error not for us"),
        ('#include "absent.h"', "cannot find the file 'absent.h'"),
        ("#if 1", "unterminated #if 1"),
        ("#endif", "misplaced #endif"),
        ("#ifdef", "#ifdef needs the name of a macro"),
        ("#if 1 +\n#endif", "could not evaluate"),
        ("TWO(1)", "macro TWO requires 2 arguments"),
        ("TWO(1,", "the '(' after macro TWO is never closed"),
        ("TWO(ai, 512)", "out of range"),
    ],
)
def test_errors_in_preprocessed_source(line, cause):
    error = complaint(f"#define TWO(a, b) \\\n a $3,$3,b\n{line}\nbi $0\n", name="a.S")
    assert str(error).startswith("a.S:3: error: ")
    assert cause in error.cause


def test_an_error_in_a_macro_shows_the_chain_of_calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.inc").write_text(".macro inner n\n ai $3,$3,\\n\n.endm\n")
    (tmp_path / "a.s").write_text(
        '.include "m.inc"\n.macro outer n\n inner \\n*2\n.endm\nouter 1\nouter big\nbig = 300'
    )
    with pytest.raises(SpuError) as caught:
        load("a.s")
    assert str(caught.value).splitlines() == [
        "m.inc:2: error: ai: signed immediate 600 is out of range (-512 to 511)",
        "    ai $3,$3,big*2",
        "a.s:3: note: in macro 'inner', called from here",
        "a.s:6: note: in macro 'outer', called from here",
    ]


def test_preprocessor_directives_in_a_plain_file_get_a_warning(capsys):
    assemble("# define the loop\nnop #endif\n#ifdef DEBUG\nstop\n#endif", name="a.s")
    assert (
        capsys.readouterr().err
        == "a.s:3: warning: this line is a comment unless the file's name ends in .S\n"
    )
