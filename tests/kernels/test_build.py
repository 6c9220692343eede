import os
import pickle

import pytest
from helpers.kernel_rules import assert_rules
from helpers.small_kernel import SLOWER, WRONG, write_kernel

from spulab import SpuError
from spulab.kernels.packaging import catalogue
from spulab.kernels.packaging.build import build
from spulab.kernels.packaging.catalogue import Entry, find_kernel, kernel_names, names_a_kernel
from spulab.kernels.packaging.harness import Harness
from spulab.scheduler.generated import driver as generated
from spulab.support import cache


@pytest.fixture
def scheduled(monkeypatch, tmp_path):
    """An empty cache, and the names of the routines that get scheduled."""
    monkeypatch.setenv("SPULAB_CACHE", str(tmp_path / "cache"))
    names, schedule = [], generated.compile_routine

    def counting(routine, *arguments):
        names.append(routine.name)
        return schedule(routine, *arguments)

    monkeypatch.setattr(generated, "compile_routine", counting)
    return names


def test_only_a_changed_function_is_scheduled_again(scheduled, tmp_path):
    first = build(write_kernel(tmp_path))
    again = build(write_kernel(tmp_path))
    assert (again.assembly(), again.contracts) == (first.assembly(), first.contracts)
    assert build(write_kernel(tmp_path, SLOWER)).assembly() != first.assembly()
    assert scheduled == ["scale", "times4", "scale"]


def test_another_scheduler_processor_or_mode_does_not_share_entries(scheduled, tmp_path, monkeypatch):
    file = write_kernel(tmp_path)
    build(file)
    build(file, scheduled=False)
    build(file, cpu="powerxcell8i")
    monkeypatch.setattr(cache, "source_digest", lambda *names: "edited")
    build(file)
    assert len(scheduled) == 8


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("damage", ["truncated", "another type", "code"])
def test_a_damaged_cache_only_costs_time(scheduled, tmp_path, damage):
    file = write_kernel(tmp_path)
    expected = build(file).assembly()
    for entry in (tmp_path / "cache" / "routines").iterdir():
        if damage == "truncated":
            entry.write_bytes(entry.read_bytes()[:100])
        else:
            content = Payload(str(tmp_path / "ran")) if damage == "code" else [1]
            cache.store("routines", entry.name, pickle.dumps(content))
    assert build(file).assembly() == expected
    assert len(scheduled) == 4 and not (tmp_path / "ran").exists()


def test_a_cache_that_cannot_be_written_only_costs_time(scheduled, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert build(write_kernel(tmp_path)).assembly() == build(write_kernel(tmp_path)).assembly()


def test_only_exports_are_global(tmp_path):
    assembly = build(write_kernel(tmp_path)).assembly()
    assert ".globl\ttimes4" in assembly and ".globl\tscale" not in assembly


def test_each_kernel_has_the_name_that_it_is_listed_by():
    assert all(find_kernel(name).name == name for entry in catalogue.ENTRIES for name in entry.names[:2])
    assert len(set(kernel_names())) == len(kernel_names())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x25519-papr", "there is no kernel 'x25519-papr'; did you mean 'x25519-paper'?"),
        ("sized-100", "in sized-N, N is a multiple of 32 from 64 to 1024"),
        ("sized-064", "in sized-N, N is a multiple of 32 from 64 to 1024"),
        ("some-p1", "in some-pN, N is one of 192, 255"),
        ("", "The kernels are x25519-paper, sized-N, some-pN, or a generator of your own"),
        ("missing.py", "missing.py: error: cannot read the file"),
    ],
)
def test_an_unknown_kernel_is_answered_with_those_there_are(monkeypatch, name, message):
    entries = (
        Entry("x25519-paper", ""),
        Entry("sized-", "", range(64, 1025, 32)),
        Entry("some-p", "", (192, 255)),
    )
    monkeypatch.setattr(catalogue, "ENTRIES", entries)
    with pytest.raises(SpuError) as error:
        find_kernel(name)
    assert message in str(error.value)


def test_a_file_wins_over_a_kernel_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert names_a_kernel("x25519-paper") and not names_a_kernel("x25519-paper.s")
    (tmp_path / "x25519-paper").write_text("")
    assert not names_a_kernel("x25519-paper")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("def generate():", "def generate(:"), "tiny.py:7: error: "),
        (("import struct", "import strct"), "tiny.py:1: error: ModuleNotFoundError: No module named 'strct'"),
        (("import struct", "raise SystemExit(0)"), "tiny.py:1: error: SystemExit"),
        (("a[0] << 2", "a[0] << 2 // 0"), "tiny.py:10: error: ZeroDivisionError"),
        (("a[0] << 2", "inner.mpy(a[0])"), "tiny.py:10: error: 'mpy' takes"),
        (("r[0] = a[0] << 2", "r[0] = a[0] << 2; r[1] = 0"), "times4 writes to offset 16 of argument 1"),
        (("r[0] = a[0] << 2", "r[0] = a[0] << 2; r[-1] = 0"), "times4 writes to offset -16 of argument 1"),
        (("KERNEL =", "kernel ="), "tiny.py: error: the file must set KERNEL"),
        (('"tiny"', '"../tiny"'), "tiny.py:31: error: a kernel's name is made of"),
        (("int k)", "int k"), "is not a C prototype"),
        (("int times4", "int times5"), "declares 'times5', which is not generated; did you mean 'times4'?"),
        ((", int k)", ")"), "declares 'times4' with 2 arguments, but it takes 3"),
        (('call("scale"', 'call("scal"'), "'times4' calls 'scal', which is not generated"),
        (("[outer, inner]", "[outer, outer]"), "needs a C name of its own"),
        (("[outer, inner]", "outer"), "must give a list of"),
        (("generate, [export]", "generate(), [export]"), "tiny.py:31: error: generate must be a function"),
        (("[export]", "[check]"), "tiny.py:31: error: exports must be"),
        (
            ("bytearray(16)", "bytearray(8)"),
            "tiny.py:20: error: argument 'r' of times4 needs 16 bytes, but has 8",
        ),
        (('call("times4", r, struct.pack(">4I", *a), 41)', "42"), "the check of times4 never calls it"),
        (("return value ==", "value =="), "must return True or False, not None"),
    ],
)
def test_a_mistake_in_a_users_generator_is_a_clear_error(command, tmp_path, edit, message):
    outcome = command("bench", write_kernel(tmp_path, edit))
    assert outcome.status == 2 and message in outcome.err


def test_a_generator_may_import_its_neighbour(tmp_path):
    (tmp_path / "neighbour_of_tiny.py").write_text("SHIFT = 2")
    file = write_kernel(
        tmp_path, ("r[0] = a[0] << 2", "import neighbour_of_tiny as n; r[0] = a[0] << n.SHIFT")
    )
    built = build(file)
    assert Harness(built).check(built.kernel.exports[0])[0]


def test_the_rules_hold_for_a_users_kernel(tmp_path):
    assert_rules(build(write_kernel(tmp_path)))


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ([WRONG], "wrong result"),
        ([("r[0] = a[0] << 2", "r[0] = 0; r[0] = r[0] + (a[0] << 2)")], "fails if its output is a"),
        ([("r[0] = a[0] << 2", "r[0] = a[0] << 2; r[1] = 0")], "offset 16 of argument 1"),
        ([("a[0] << 2", "a[0] << 2 | (inner.table(bytes(4096)) + (a[0] & 4080))[0]")], "depend on a secret"),
        ([("a[0] << 2", "a[0] << 2 | inner.op('fa', 0, 0)")], "not an integer one"),
        (
            [
                ('inner.pointer("a", 16)', 'inner.pointer("a", 16, before=[Claim.words(0, 9)])'),
                ("import struct", "import struct; from spulab.isa.contract import Claim"),
            ],
            r"\b9\b",
        ),
        ([('outer.pointer("a", 16)', 'outer.pointer("a", 16, aligned=False)')], "depends on alignment"),
    ],
)
def test_the_rules_can_fail(tmp_path, edits, complaint):
    with pytest.raises((AssertionError, SpuError), match=complaint):
        assert_rules(build(write_kernel(tmp_path, *edits)))
