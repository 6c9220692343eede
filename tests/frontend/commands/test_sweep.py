import json
from pathlib import Path

import pytest

CUBE = ".global f\nf: mpy $4,$3,$3\n mpy $3,$3,$4\n bi $0\n"
ROTATING = """
import spulab
from spulab.isa import RR, Unit, Words, instruction

@instruction(RR, 0x380, Unit.FX3)
def xrot7(ra: Words, rb: Words) -> Words:
    '''Exclusive-or, then rotate each word left by 7.'''
    x = ra ^ rb
    return x << 7 | x >> 25

CPU = spulab.PROCESSORS["cbe"].extended(xrot7)
"""
MIXER = """
from spulab.kernels import Export, Function, Kernel

def generate():
    f = Function("mix", wraps=True)
    x, y = f.scalar("x"), f.scalar("y")
    for _ in range(8):
        x = f.xrot7(x, y) if "xrot7" in f.cpu.instructions else f.roti(x ^ y, 7)
    f.returns(x)
    return [f]

def check(call, random):
    x, y = wanted, _ = random.getrandbits(32), random.getrandbits(32)
    for _ in range(8):
        wanted = ((wanted ^ y) << 7 | (wanted ^ y) >> 25) % 2**32
    return call("mix", x, y) == wanted

KERNEL = Kernel("mixer", "Mixes.", generate, [Export("int mix(int x, int y)", "Mixes.", check)])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"cube.s": CUBE, "rotating.py": ROTATING, "mixer.py": MIXER}.items():
        Path(name).write_text(text)


def cycles(outcome):
    return [point["call_cycles"] for point in json.loads(outcome.out)["points"]]


def test_each_point_has_the_cycles_of_its_processor(command):
    words = "sweep", "cube.s", "--call", "f", "--vary", "FP7=3..4", "--vary", "mispredict_penalty=10,18"
    first = command(*words, "--json", "--plot", "a.svg")
    assert cycles(first) == [{"f": latency + 2 + 2 * penalty} for latency in (3, 4) for penalty in (10, 18)]
    assert "mispredict_penalty 18" in Path("a.svg").read_text()
    assert command(*words, "--json").out == first.out


def test_a_point_that_fails_leaves_the_others(command):
    outcome = command("sweep", "cube.s", "--call", "f", "--vary", "FP7=3,90", "--max-cycles", 50)
    assert outcome.status == 1
    assert outcome.out.splitlines()[1].split() == ["3", "41"]
    assert "failed: " in outcome.out.splitlines()[2] and "limit of 50 cycles" in outcome.out


def test_a_generator_uses_the_instruction_of_its_processor(command):
    words = "sweep", "mixer.py", "--vary", "FX2=2,5", "--json"
    (plain, slow_plain), (own, slow_own) = (
        cycles(command(*words)),
        cycles(command(*words, "--cpu", "rotating.py")),
    )
    assert slow_plain["mix"] - plain["mix"] >= 8 * 3 > slow_own["mix"] - own["mix"]
    assert own["mix"] < plain["mix"]
    assert command("prove", "mixer.py", "--cpu", "rotating.py").status == 0
    assert command("emit", "mixer.py", "--cpu", "rotating.py", "-o", "out").status == 0
    assert Path("out/mixer.s").read_text().count("xrot7") >= 8


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("FP8=3", "did you mean"),
        ("registres=64", "did you mean 'registers'"),
        ("FP7=0..3", "from 1 to 1000"),
        ("FP7=9..3", "holds no number"),
        ("FP7", "the form is"),
        ("FP7=1..99999999999", "at most 1,000 points"),
        ("pipe.BR=even", "cannot change its pipe"),
    ],
)
def test_a_wrong_figure_is_refused_at_once(command, vary, cause):
    outcome = command("sweep", "cube.s", "--call", "f", "--vary", vary)
    assert outcome.status == 2 and cause in outcome.err
