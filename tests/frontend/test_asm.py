import pytest

from spulab import load


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_links_files_with_the_shared_options(command, tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/n.h").write_text("#define N 7\n")
    (tmp_path / "a.S").write_text('#include "n.h"\nf: .long N, FLAG, TWICE(2), BASE, TOP, g')
    (tmp_path / "b.s").write_text(".global g\ng: .long BASE")
    options = ["-Iinc", "-D", "FLAG", "-DTWICE(x)=2*x", "--defsym", "BASE=0x10", "--defsym", "TOP=BASE+1"]
    assert command("asm", "a.S", "b.s", "-o", "out.elf", *options) == (0, "", "")
    program = load("out.elf")
    assert program.segments[0].data == b"".join(n.to_bytes(4) for n in (7, 1, 4, 16, 17, 24, 16))
    assert program.symbols["g"] == 24


def test_a_mistyped_mnemonic_leaves_the_old_output_alone(command, tmp_path):
    (tmp_path / "a.s").write_text("nop\nrotqbyy $3,$4,$5\nnop\n")
    (tmp_path / "out.elf").write_text("\x7fELF old")
    status, out, err = command("asm", "a.s", "-o", "out.elf")
    assert (status, out) == (2, "")
    assert err.startswith("a.s:2: error: unknown mnemonic 'rotqbyy'; did you mean 'rotqby'?\n")
    assert (tmp_path / "out.elf").read_text() == "\x7fELF old"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.s"], "absent.s: error: cannot read the file"),
        (["."], ".: error: cannot read the file"),
        (["a.s", "-o", "./a.s"], "the output would replace one of the input files"),
        (["a.s", "--defsym", "N"], "--defsym N: expected NAME=VALUE"),
        (["a.s", "--defsym", "N=many"], "--defsym N=many: 'many' must be a number"),
        (["a.s", "--cflags", "'"], "cannot read the compiler's flags"),
    ],
)
def test_bad_arguments(command, tmp_path, arguments, cause):
    (tmp_path / "a.s").write_text("nop")
    status, _, err = command("asm", "-o", "out.elf", *arguments)
    assert status == 2
    assert cause in err
    assert not (tmp_path / "out.elf").exists()
    assert (tmp_path / "a.s").read_text() == "nop"
