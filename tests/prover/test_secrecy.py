"""Constant time without a contract. A line that ends in `leak` must be named, and no other."""

import pytest

import spulab
from spulab import SpuError

ASSEMBLY = {
    "branch": "brz $3,1f # leak\n1: bi $0",
    "return": "binz $3,$0 # leak\n bi $0",
    "index": "andi $3,$3,48\n lqx $6,$5,$3 # leak\n stqx $6,$5,$3 # leak\n bi $0",
    "hint": "hbr 1f,$3 # leak\n1: bi $0",
    "halt": "heqi $3,0 # leak\n bi $0",
    "channel": "wrch $ch28,$3 # leak\n bi $0",
    "content": "lqd $6,32($4)\n brz $6,1f # leak\n1: bi $0",
    "public content": "lqd $6,0($5)\n brz $6,1f\n lqx $7,$4,$5\n1: bi $0",
    "address of a secret": "andi $6,$4,15\n brz $6,1f\n1: bi $0",
    "select": "ceqi $6,$3,0\n selb $6,$4,$5,$6\n lqd $7,0($6) # leak\n bi $0",
    "float": "fa $6,$3,$5\n brz $6,1f # leak\n1: bi $0",
    "masked away": "andi $6,$3,15\n shli $6,$6,16\n brhz $6,1f\n1: bi $0",
    "low bits of an address": "andi $6,$3,15\n lqa $7,0\n ori $6,$6,256\n lqd $7,0($6)\n bi $0",
    "other slot": (
        "cwd $6,4($1)\n shufb $6,$3,$5,$6\n brz $6,1f\n1: rotqbyi $6,$6,4\n brz $6,2f # leak\n2: bi $0"
    ),
    "overwritten": "stqd $3,-16($1)\n stqd $5,-16($1)\n lqd $6,-16($1)\n brz $6,1f\n1: bi $0",
    "spilled": "stqd $3,-16($1)\n stqd $5,-32($1)\n lqd $6,-16($1)\n brz $6,1f # leak\n1: bi $0",
    "through a buffer": "stqd $3,0($5)\n lqd $6,64($5)\n brz $6,1f # leak\n1: bi $0",
    "one path only": "il $6,0\n brz $5,1f\n lr $6,$3\n1: brz $6,2f # leak\n2: bi $0",
    "third pass": (
        "il $6,0\n il $7,0\n1: lqd $8,0($6) # leak\n lr $6,$7\n lr $7,$3\n ai $5,$5,-1\n brnz $5,1b\n bi $0"
    ),
    "late in a long loop": "ila $6,100000\n1: ai $6,$6,-1\n brnz $6,1b\n brz $3,2f # leak\n2: bi $0",
    "endless loop": "il $6,0\n1: ai $6,$6,1\n br 1b",
    "each call by itself": (
        "lr $9,$0\n brsl $0,g\n lr $3,$5\n brsl $0,g\n brz $3,1f\n1: bi $9\ng: ai $3,$3,1\n bi $0"
    ),
    "a variable may have changed": (
        "lqr $6,flag\n brz $6,1f\n brz $3,1f # leak\n1: bi $0\n.data\nflag: .space 16"
    ),
    "pointer from a difference": "sf $6,$5,$4\n a $6,$6,$5\n lqd $6,0($6)\n brz $6,1f # leak\n1: bi $0",
    "stack array": (
        "ai $6,$1,-256\n andi $7,$5,112\n stqx $3,$6,$7\n lqd $8,16($6)\n brz $8,1f # leak\n1: bi $0"
    ),
}


def leaks(text):
    return [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("leak")]


@pytest.mark.parametrize("name", ASSEMBLY)
def test_assembly(name):
    """The first argument is secret, the second points to secrets, and the third is public."""
    text = "f: lr $70,$3; " + ASSEMBLY[name]
    proof = spulab.prove(spulab.assemble(text), call="f", secret=[1], secret_buffers=[2])
    assert [failure.location.line for failure in proof.failures] == leaks(text)
    assert all("secret" in failure.cause for failure in proof.failures)


@pytest.mark.parametrize("section", [".data", ".text"])
def test_a_secret_variable_ends_where_the_next_begins(section):
    text = f"""f: lqr $6,key
        brz $6,1f # leak
        1: rotqbyi $6,$6,4
        brz $6,2f
        2: ila $7,key
        lqx $6,$7,$3
        brz $6,3f # leak
        3: bi $0
        {section}
        .align 4
        key: .long 1
        size: .long 2,3,4"""
    proof = spulab.prove(spulab.assemble(text), call="f", secret_buffers=["key"])
    assert [failure.location.line for failure in proof.failures] == leaks(text)


@pytest.mark.parametrize(
    "text",
    [
        "f: bi $4",
        "f: wrch $ch21,$4\n bi $0",
        "f: stqr $4,1f\n .align 4\n1: bi $0",
        "f: ai $1,$1,-32\n brsl $0,f",
        "f: .long 0x00800000",
        "f: stop 0x2100",
    ],
)
def test_what_cannot_be_followed_is_not_proved(text):
    (failure,) = spulab.prove(spulab.assemble(text), call="f", secret=[1]).failures
    assert failure.cause.startswith("cannot follow")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"secret": [1]}, "name the function"),
        ({"call": "f"}, "nothing is secret"),
        ({"call": "ff", "secret": [1]}, "no label 'ff'; did you mean 'f'"),
        ({"call": "f", "secret": [0]}, "from 1 to 72, not 0"),
        ({"call": "f", "secret_buffers": ["key"]}, "no label 'key'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(SpuError, match=message):
        spulab.prove(spulab.assemble("f: bi $0"), **options)


C_CODE = """
#include <stdint.h>
#include <string.h>
#define ROTATE(x, n) ((x) << (n) | (x) >> (32 - (n)))
#define QUARTER(a, b, c, d) \\
    x[a] += x[b], x[d] = ROTATE(x[d] ^ x[a], 16), x[c] += x[d], x[b] = ROTATE(x[b] ^ x[c], 12)
static const uint8_t sbox[256] = {99, 124, 119, 123};

int verify(const uint8_t *secret, const uint8_t *guess, int size) {
    int different = 0;
    for (int i = 0; i < size; i++) different |= secret[i] ^ guess[i];
    return (different - 1) >> 8 & 1;
}
int early_exit(const uint8_t *secret, const uint8_t *guess, int size) {
    for (int i = 0; i < size; i++)
        if (secret[i] != guess[i]) return 0; // leak
    return 1;
}
int substitute(const uint8_t *secret) { return sbox[secret[3]]; } // leak
int scan(const uint8_t *secret) {
    int found = 0;
    for (int i = 0; i < 256; i++) found |= sbox[i] & ((i ^ secret[0]) - 1) >> 8;
    return found;
}
__attribute__((noinline)) static void block(uint32_t *x) {
    for (int i = 0; i < 80; i++) QUARTER(i & 3, 4 + (i & 3), 8 + (i + 1 & 3), 12 + (i + 2 & 3));
}
void stream(const uint8_t *key, uint8_t *text, unsigned size) {
    uint32_t x[16];
    for (unsigned counter = 0; size; counter++) {
        unsigned part = size < 64 ? size : 64;
        memset(x, 0, sizeof x);
        memcpy(x + 4, key, 32);
        x[12] = counter;
        block(x);
        for (unsigned i = 0; i < part; i++) text[i] ^= ((uint8_t *)x)[i];
        text += part, size -= part;
    }
}
"""


@pytest.mark.toolchain
@pytest.mark.parametrize("level", ["-O1", "-O2", "-Os"])
def test_compiled_c(toolchain, tmp_path, level):
    (tmp_path / "code.c").write_text(C_CODE)
    program = spulab.load(tmp_path / "code.c", cflags=level)
    named = {
        name: {f.location.line for f in spulab.prove(program, call=name, secret_buffers=[1]).failures}
        for name in ("verify", "early_exit", "substitute", "scan", "stream")
    }
    first, second = leaks(C_CODE)
    assert named == {
        "verify": set(),
        "early_exit": {first},
        "substitute": {second},
        "scan": set(),
        "stream": set(),
    }
