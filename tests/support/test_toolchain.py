import os
import subprocess
import sys

import pytest

from spulab import SpuError, load
from spulab.support.toolchain import FINISHED_STAMP, find_toolchain


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("SPULAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SPULAB_GCC", raising=False)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def compiler(path, nop=r"\100\040\000\177"):
    return script(path, f"printf '{nop}' > nop.o")


def test_the_setting_comes_before_the_path_and_the_path_before_the_cache(tmp_path, monkeypatch):
    cached = compiler(tmp_path / "cache/toolchain/bin/spu-elf-gcc")
    assert find_toolchain() is None, "a build that has not finished must not be used"
    (tmp_path / "cache/toolchain" / FINISHED_STAMP).touch()
    assert find_toolchain().gcc == cached
    on_path = compiler(tmp_path / "path/spu-gcc")
    assert find_toolchain().gcc == on_path
    chosen = compiler(tmp_path / "sdk/bin/spu-gcc")
    for setting in (chosen, chosen.parent, chosen.parent.parent):
        monkeypatch.setenv("SPULAB_GCC", str(setting))
        assert find_toolchain().gcc == chosen


def test_a_wrong_setting_is_an_error(monkeypatch):
    monkeypatch.setenv("SPULAB_GCC", "/nowhere")
    with pytest.raises(SpuError, match="SPULAB_GCC is '/nowhere'"):
        find_toolchain()


def test_a_toolchain_that_misassembles_nop_127_is_refused(tmp_path):
    compiler(tmp_path / "path/spu-gcc", nop=r"\100\040\000\000")
    with pytest.raises(SpuError, match="does not assemble `nop 127`"):
        find_toolchain()


def test_without_a_toolchain_only_c_is_unavailable(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    (tmp_path / "a.S").write_text("#define R $3\n.global main\nmain: il R,0")
    assert load(tmp_path / "a.S").end == 4
    with pytest.raises(SpuError, match=r"a\.c: error: compiling C needs spu-gcc.*\n.*spulab toolchain"):
        load(tmp_path / "a.c")


def build(*options):
    command = [sys.executable, "-m", "spulab", "toolchain", *options]
    return subprocess.run(command, env=os.environ, capture_output=True, text=True)


def test_the_build_names_the_packages_that_the_host_lacks(tmp_path):
    script(tmp_path / "path/apt-get", "exit 1")
    script(tmp_path / "path/dpkg-query", "echo 'flex installed'; echo 'bison not-installed'")
    done = build()
    assert done.returncode == 2
    assert "sudo apt-get install bison g++" in done.stderr


def test_the_build_goes_on_from_the_step_that_failed_and_then_has_nothing_to_do(tmp_path):
    toolchain = tmp_path / "cache/toolchain"
    script(tmp_path / "path/apt-get", "exit 1")
    script(tmp_path / "path/dpkg-query", 'for name; do echo "$name installed"; done')
    (toolchain / "build").mkdir(parents=True)
    for step in ("fetch", "unpack", "binutils", "gcc", "newlib", "libgcc", "libstdcxx"):
        (toolchain / f"build/{step}.done").touch()
    kept, dropped = toolchain / "src/newlib/libgloss/spu/crt0.S", toolchain / "src/newlib/libgloss/arm/crt0.S"
    script(kept, "")
    script(dropped, "")

    script(toolchain / "bin/spu-elf-gcc", "echo 'cannot find crt1.o'; exit 1")
    failed = build()
    assert (failed.returncode, failed.stdout.count("done earlier")) == (2, 7)
    assert "cannot find crt1.o" in failed.stderr
    assert not (toolchain / FINISHED_STAMP).exists()

    script(toolchain / "bin/spu-elf-gcc", "exit 0")
    script(toolchain / "bin/spu-elf-g++", "exit 0")
    assert build().returncode == 0
    assert (kept.exists(), dropped.exists(), (toolchain / "build").exists()) == (True, False, False)
    assert build().stdout == f"The SPU toolchain is in {toolchain / 'bin'}.\n"


def test_a_mirror_without_the_packages_gets_the_other_ways(tmp_path):
    script(tmp_path / "path/apt-get", "echo 'E: Unable to locate package gcc-9-source'; exit 100")
    script(tmp_path / "path/dpkg-query", 'for name; do echo "$name installed"; done')
    done = build("--mirror", (tmp_path / "mirror").as_uri())
    assert done.returncode == 2
    assert all(words in done.stderr for words in ("Unable to locate", "Debian 11", "--mirror", "--sources"))
    assert (
        f"deb {tmp_path.as_uri()}/mirror bullseye"
        in (tmp_path / "cache/toolchain/build/apt/sources.list").read_text()
    )


def test_archives_in_a_folder_are_checked_by_their_hashes_and_need_no_apt(tmp_path):
    for name in ("ar", "bison", "flex", "g++", "m4", "make", "patch", "tar", "xz"):
        script(tmp_path / "path" / name, "exit 1")
    assert "--sources DIR" in build().stderr
    assert "it has no binutils-2.40.tar.xz" in build("--sources", tmp_path).stderr
    for name in (
        "binutils-2.40.tar.xz",
        "gcc-9.3.0-dfsg.tar.xz",
        "newlib-3.3.0.tar.xz",
        "gcc-gfdl-build.diff",
    ):
        (tmp_path / name).write_text("something else")
    done = build("--sources", tmp_path)
    assert (done.returncode, "and must have 797fbf86" in done.stderr) == (2, True)
    assert not (tmp_path / "cache/toolchain/src").exists()
