import json

import pytest

GENERATOR = """
from spulab.kernels import Claim, Export, Function, Kernel

def square():
    f = Function("square")
    r = f.pointer("r", 16, reads=False, writes=True)
    a = f.pointer("a", 16, before=[Claim.words(0, {limit})])
    r[0] = f.mpy(a[0], a[0])
    f.rests_on("squares are wanted")
    return [f]

KERNEL = Kernel("square", "Squares.", square, [Export("void square(int *r, int *a)", "", lambda *_: True)])
"""


def test_a_users_kernel_is_proved(command, tmp_path):
    (tmp_path / "square.py").write_text(GENERATOR.format(limit=32767))
    status, out, _ = command("prove", tmp_path / "square.py")
    assert status == 0
    for line in ("proved for all inputs", "  bounds: ", "  constant time: ", "  assumed: squares are wanted"):
        assert line in out


def test_a_failure_names_the_instruction_and_the_generators_line(command, tmp_path):
    (tmp_path / "square.py").write_text(GENERATOR.format(limit=32768))
    status, out, _ = command("prove", tmp_path / "square.py")
    cause, instruction, summary = out.splitlines()
    assert status == 1
    assert (
        cause.startswith("square.py:8:") and "it lies in [0, 32768], and must lie in [-32768, 32767]" in cause
    )
    assert instruction.startswith("    mpy $") and instruction.endswith("# square.py:8")
    assert summary.endswith("not proved, with 1 failure")


def test_a_function_of_a_file_as_json(command, tmp_path):
    path = tmp_path / "f.s"
    path.write_text("f: lqd $5,0($3)\n lqx $3,$4,$5\n bi $0\n")
    assert command("prove", path, "--call", "f", "--secret-buffer", "2").status == 0
    status, out, _ = command("prove", path, "--call", "f", "--secret-buffer", "1", "--json")
    report = json.loads(out)
    assert (status, report["version"], report["proofs"][0]["proved"]) == (1, 1, False)
    assert report["proofs"][0]["failures"] == [
        {
            "property": "constant time",
            "function": "f",
            "address": 4,
            "instruction": "lqx $3,$4,$5",
            "file": str(path),
            "line": 2,
            "cause": "the address depends on a secret",
        }
    ]


@pytest.mark.parametrize("options", [(), ("--call", "f"), ("--secret", "1")])
def test_a_file_needs_a_function_and_its_secrets(command, tmp_path, options):
    (tmp_path / "f.s").write_text("f: bi $0\n")
    status, _, err = command("prove", tmp_path / "f.s", *options)
    assert status == 2 and "--call" in err and "--secret-buffer" in err
