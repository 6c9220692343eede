"""Constant time, judged from outside: whatever is proved must run alike for all secrets."""

import os
import random

import numpy as np
import pytest
from helpers.kernel_rules import built
from helpers.small_kernel import write_kernel

import spulab
from spulab.kernels import build_kernel
from spulab.prover.kernels import prove_contracts

ROUNDS = int(os.environ.get("SPULAB_TEST_ROUNDS", "1"))
AREA = 0x20000
ENTER, LEAVE = "stqd $0,16($1); stqd $1,-64($1); ai $1,$1,-64", "ai $1,$1,64; lqd $0,16($1); bi $0"
DATA = ".align 4; scratch: .space 32; .data; .align 4; g: .space 64; pointer: .long g,0,0,0"


def function(body, helper=""):
    """`$3` is secret; `$4` and `$5` are public pointers, and `$6` a public index."""
    return spulab.assemble(f".global f; f: {ENTER}; {body}; {LEAVE}; helper: {helper}; bi $0; {DATA}")


BRANCH_ON_7 = "brz $7,1f; mpy $8,$8,$8; mpy $8,$8,$8; 1:"
ROUTES = {
    "a fixed address, across a call": f"stqa $3,{AREA}; brsl $0,helper; lqa $7,{AREA}",
    "a fixed address, by an index": f"stqa $3,{AREA}; ila $7,{AREA}; lqx $7,$7,$6",
    "a global, by an argument": "stqr $3,g; lqd $7,0($4)",
    "an argument, by a global": "stqd $3,0($4); lqr $7,g",
    "one argument, by another": "stqd $3,0($4); lqd $7,0($5)",
    "a folded offset": "stqr $3,g+32; ila $7,g-64; lqx $7,$7,$6",
    "a loaded pointer": "stqr $3,g; lqr $7,pointer; lqd $7,0($7)",
    "the stack below $1": "stqd $3,-32($1); brsl $0,helper; lqd $7,-32($1)",
    "space among the code": "stqr $3,scratch; ila $7,scratch; lqx $7,$7,$6",
    "the heap": "ila $9,_end+32; stqd $3,0($9); lqx $7,$9,$6",
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_secret_that_comes_back_by_another_route_is_still_secret(route):
    proof = spulab.prove(function(f"{ROUTES[route]}; {BRANCH_ON_7}"), call="f", secret=[1])
    assert [failure.property for failure in proof.failures] == ["constant time"]


def test_no_alias_removes_a_failure_that_says_so():
    program = function(f"{ROUTES['one argument, by another']}; {BRANCH_ON_7}")
    assert "--no-alias" in spulab.prove(program, call="f", secret=[1]).failures[0].cause
    assert spulab.prove(program, call="f", secret=[1], no_alias=True)


@pytest.mark.parametrize(
    "step", ["xor $7,$3,$3", "mpyi $7,$3,0", "ori $7,$3,-1", "shli $7,$3,8; andi $7,$7,255"]
)
def test_bits_that_no_secret_can_change_are_public(step):
    assert spulab.prove(function(f"{step}; {BRANCH_ON_7}"), call="f", secret=[1])


@pytest.mark.parametrize("named", [{"secret": [3]}, {"secret_buffers": [1]}])
def test_a_secret_that_is_never_read_is_an_error(named):
    with pytest.raises(spulab.SpuError, match="never"):
        spulab.prove(spulab.assemble("f: brz $3,1f; ai $3,$3,1; 1: bi $0"), call="f", **named)


def random_steps(numbers, count, *, calls):
    def access(kind, register):
        return numbers.choice(
            [
                f"{kind}a {register},{AREA + 16 * numbers.randrange(2)}",
                f"{kind}r {register},{numbers.choice(['g', 'g+16', 'scratch', '_end+32'])}",
                f"{kind}d {register},{16 * numbers.randrange(2)}({numbers.choice(['$4', '$5'])})",
                f"{kind}d {register},{numbers.choice([-48, -32, 32, 48])}($1)",
                f"ila $12,{numbers.choice(['g', 'scratch', AREA, '_end+32'])}; {kind}x {register},$12,$6",
                f"lqr $12,pointer; {kind}d {register},0($12)",
            ]
        )

    for _ in range(count):
        a, b = (numbers.choice(["$7", "$8", "$9"]) for _ in range(2))
        yield numbers.choice(
            [
                access("stq", numbers.choice(["$3", a])),
                access("lq", a),
                access("lq", a),
                f"{numbers.choice(['a', 'xor', 'and', 'cgt'])} {a},{b},{numbers.choice(['$3', '$6', b])}",
                "brsl $0,helper" if calls else f"il {a},0",
                f"andi $12,{a},1; brz $12,1f; mpy $13,$13,$13; 1:",
                f"andi $12,{a},48; ila $13,g; lqx $13,$13,$12",
            ]
        )


def behaviour(program, secret, public):
    spu, addresses = spulab.Spu(program, engine="reference"), []
    spu.hook_add(
        spulab.Hook.MEM_READ | spulab.Hook.MEM_WRITE, lambda _, kind, at, *rest: addresses.append(at)
    )
    return spu.call("f", (secret,) * 4, *public).cycles, addresses


@pytest.mark.parametrize("batch", range(4 * ROUNDS))
def test_what_is_proved_runs_alike_for_all_secrets(batch):
    verdicts = []
    for numbers in map(random.Random, range(40 * batch, 40 * batch + 40)):
        body, helper = ("; ".join(random_steps(numbers, n, calls=n > 2)) for n in (numbers.randint(4, 9), 2))
        program = function(f"a $14,$3,$3; {body}", helper)
        verdicts.append(bool(spulab.prove(program, call="f", secret=[1])))
        for _ in range(8 if verdicts[-1] else 0):
            pointers = numbers.choices(["g", "scratch", AREA, AREA + 16, program.end + 32], k=2)
            public = (*pointers, 16 * numbers.randrange(2))
            assert behaviour(program, 0, public) == behaviour(program, 0x7FFF_FFFF, public), body
    assert any(verdicts) and not all(verdicts)


def left_behind(program, name, arguments):
    """The stack and the registers, with the outputs' own bytes left out."""
    spu = spulab.Spu(program)
    top = min(span.start for span in spu.call(name, *arguments).buffers.values())
    return spu.mem_read(program.end, top - program.end), np.delete(spu.regs, 3, axis=0).tobytes()


@pytest.mark.parametrize(
    ("kernel", "name", "size", "inputs"),
    [
        ("x25519", "crypto_scalarmult", 32, 2),
        ("x25519", "crypto_scalarmult_base", 32, 1),
        ("x25519", "crypto_scalarmult_x4", 128, 2),
        ("x25519-paper", "crypto_scalarmult", 32, 2),
        ("x25519-paper", "crypto_scalarmult_base", 32, 1),
    ],
)
def test_nothing_that_depends_on_the_key_is_left_behind(kernel, name, size, inputs):
    first, second = (
        left_behind(
            built(kernel).program,
            name,
            [bytearray(size), *map(random.Random(seed).randbytes, [size] * inputs)],
        )
        for seed in (1, 2)
    )
    assert first == second


def test_a_users_kernel_is_wiped_and_a_missing_wipe_is_not_proved(tmp_path):
    kernel = build_kernel(write_kernel(tmp_path))
    first, second = (
        left_behind(kernel.program, "times4", [bytearray(16), bytes([n]) * 16, 1]) for n in (1, 2)
    )
    assert first == second and "wiping" in spulab.prove(kernel).properties
    lines = kernel.assembly().splitlines()
    clearing = [
        n for n, line in enumerate(lines) if line.split()[:1] in (["il"], ["fsmbi"]) and line.endswith(",0")
    ]
    unwiped = spulab.assemble("\n".join("lnop" if n in clearing else line for n, line in enumerate(lines)))
    assert "wiping" in {
        failure.property for failure in prove_contracts(unwiped, kernel.contracts.values()).failures
    }
