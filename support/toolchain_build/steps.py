"""The build's steps. Each leaves a stamp, so a second run goes on where the first one stopped."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from spulab.support.errors import SpuError
from spulab.support.toolchain import FINISHED_STAMP, cached_toolchain_folder
from spulab.support.toolchain_build import sources
from spulab.support.toolchain_build.repairs import repair_binutils, repair_newlib
from spulab.support.toolchain_build.shell import Shell

TARGET = "spu-elf"
CONTENTS = "C, C++ and link-time optimisation\n"
"""The text of the last stamp. A toolchain with other contents is built again."""
HOST_PACKAGES = (
    *("bison", "flex", "g++", "m4", "make", "patch", "xz-utils"),
    *("libgmp-dev", "libmpc-dev", "libmpfr-dev"),
)
_HOST_PROGRAMS = ("ar", "bison", "flex", "g++", "m4", "make", "patch", "tar", "xz")
GCC_OPTIONS = (
    *("--enable-obsolete", "--enable-languages=c,c++,lto", "--with-newlib", "--without-headers"),
    *(f"--disable-{part}" for part in ("multilib", "libssp", "libquadmath", "libgomp")),
    *(f"--disable-{part}" for part in ("shared", "threads", "plugin", "checking")),
    # The verbose handler of uncaught exceptions alone would take a quarter of the local store.
    *(f"--disable-libstdcxx-{part}" for part in ("pch", "verbose", "dual-abi", "filesystem-ts")),
    # An unoptimised compiler makes the same code, and builds in a third of the time.
    "CFLAGS=-O0",
    "CXXFLAGS=-O0 -std=gnu++11",
    "CFLAGS_FOR_TARGET=-g -O2",
    "CXXFLAGS_FOR_TARGET=-Os",
)
# What the tests read, and what states facts about the SPU. The rest is deleted after the build.
KEPT_SOURCES = (
    "binutils/gas/config/tc-spu.c",
    "binutils/include/opcode/spu-insns.h",
    "binutils/ld/testsuite/ld-spu",
    "gcc/gcc/config/spu",
    "gcc/gcc/testsuite/gcc.c-torture",
    "gcc/gcc/testsuite/gcc.dg",
    "gcc/gcc/testsuite/gcc.target/spu",
    "gcc/libgcc/config/spu",
    "newlib/libgloss/spu",
    "newlib/newlib/libc/machine/spu",
    "newlib/newlib/libm/machine/spu",
)


class Build:
    def __init__(self, prefix: Path, jobs: int, mirror: str | None, folder: Path | None) -> None:
        self.prefix, self.jobs, self.mirror, self.folder = prefix, jobs, mirror, folder
        self.sources = prefix / "src"
        self.work = prefix / "build"
        self.archives = self.work / "archives"
        self.shell = Shell(prefix)
        self.run = self.shell.run

    def steps(self) -> dict[str, Callable[[], None]]:
        return {
            "get the sources": self.fetch,
            "unpack the sources": self.unpack,
            "build binutils": self.binutils,
            "build gcc": self.gcc,
            "build newlib": self.newlib,
            "build libgcc": self.libgcc,
            "build libstdc++": self.libstdcxx,
            "link a first program": self.try_out,
        }

    def fetch(self) -> None:
        if self.folder:
            sources.take_from(self.shell, self.folder, self.work, self.archives)
        else:
            sources.download(self.shell, self.work, self.mirror, self.archives)

    def unpack(self) -> None:
        for name, archive in sources.ARCHIVES.items():
            tree = self.sources / name
            for old in (tree, self.work / name):
                shutil.rmtree(old, ignore_errors=True)
            tree.mkdir(parents=True)
            self.run(tree, "tar", "xf", self.archives / archive, "--strip-components=1", "--no-same-owner")
        # Debian removes GCC's manuals; this patch of its own lets GCC build without them.
        self.run(self.sources / "gcc", "patch", "-p2", "-i", self.archives / sources.GCC_PATCH)
        repair_binutils(self.sources / "binutils")
        repair_newlib(self.sources / "newlib" / "newlib")

    def binutils(self) -> None:
        # The SPU's start-up code runs the constructors in .ctors, which ld would move to .init_array.
        unwanted = ("initfini-array", "werror", "gprof", "gprofng")
        self.configure("binutils", *(f"--disable-{part}" for part in unwanted), "CFLAGS=-O1")
        self.make("binutils", "all")
        self.make("binutils", "install")

    def gcc(self) -> None:
        self.configure("gcc", *GCC_OPTIONS)
        self.make("gcc", "all-gcc")
        self.make("gcc", "install-gcc")

    def newlib(self) -> None:
        # The PPE's side of gettimeofday and nanosleep has a time_t of 32 bits.
        self.configure("newlib", "--disable-multilib", "--enable-newlib-long-time_t")
        self.make("newlib", "all")
        self.make("newlib", "-j1", "install")

    def libgcc(self) -> None:
        self.make("gcc", "all-target-libgcc")
        self.make("gcc", "install-target-libgcc")

    def libstdcxx(self) -> None:
        self.make("gcc", "all-target-libstdc++-v3")
        self.make("gcc", "install-target-libstdc++-v3")

    def try_out(self) -> None:
        """Under the short names, which the SDKs' Makefiles call."""
        for tool in (self.prefix / "bin").glob(f"{TARGET}-*"):
            short = tool.with_name(tool.name.replace(TARGET, "spu", 1))
            short.unlink(missing_ok=True)
            short.symlink_to(tool.name)
        source = '#include <stdio.h>\nint main(int n) { return printf("%f", 1.0 / n); }\n'
        (self.work / "first.c").write_text(source)
        self.run(self.work, "spu-gcc", "-O2", "-flto", "first.c", "-lm")
        (self.work / "first.cc").write_text("#include <vector>\nint main() { std::vector<int> v(9); }\n")
        self.run(self.work, "spu-g++", "first.cc")

    def tidy(self) -> None:
        """Frees a gigabyte or two."""
        kept = {self.sources / path for path in KEPT_SOURCES}
        on_the_way = {
            parent for path in kept for parent in path.parents if parent.is_relative_to(self.sources)
        }
        for folder in on_the_way:
            for entry in set(folder.glob("*")) - kept - on_the_way:
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
        shutil.rmtree(self.work)

    def configure(self, name: str, *options: str) -> None:
        folder = self.work / name
        if not (folder / "Makefile").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            common = (f"--target={TARGET}", f"--prefix={self.prefix}", "--disable-nls", "MAKEINFO=true")
            self.run(folder, self.sources / name / "configure", *common, *options)

    def make(self, name: str, *arguments: str) -> None:
        self.run(self.work / name, "make", f"-j{self.jobs}", "MAKEINFO=true", *arguments)


def _missing_host_packages() -> list[str]:
    listing = subprocess.run(
        ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *HOST_PACKAGES],
        capture_output=True,
        text=True,
        check=False,
    ).stdout.splitlines()
    return [package for package in HOST_PACKAGES if f"{package} installed" not in listing]


def _prepare_host(shell: Shell, may_install: bool) -> None:
    if not shutil.which("apt-get"):
        if missing := [name for name in _HOST_PROGRAMS if not shutil.which(name)]:
            raise SpuError(f"the build needs {', '.join(missing)}, and the headers of GMP, MPFR and MPC")
        return
    missing = _missing_host_packages()
    if missing and not may_install:
        notes = (f"  sudo apt-get install {' '.join(missing)}", "note: --install-packages does that")
        raise SpuError("the build needs more packages:", notes=notes)
    if missing:
        shell.status = f"install {' '.join(missing)}"
        apt = (*(("sudo",) if os.geteuid() else ()), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get")
        shell.run(shell.prefix, *apt, "update")
        shell.run(shell.prefix, *apt, "install", "--yes", "--no-install-recommends", *missing)
        shell.show("done", last=True)


def _run_steps(build: Build) -> None:
    steps = build.steps()
    build.work.mkdir(exist_ok=True)
    for number, (name, step) in enumerate(steps.items(), 1):
        build.shell.status = f"[{number}/{len(steps)}] {name}"
        stamp = build.work / f"{step.__name__}.done"
        if stamp.exists():
            build.shell.show("done earlier", last=True)
            continue
        started = time.monotonic()
        build.shell.show("started")
        step()
        stamp.touch()
        build.shell.show(f"done in {time.monotonic() - started:.0f} s", last=True)


def build_toolchain(
    *, jobs: int | None, mirror: str | None, folder: Path | None, install_packages: bool, keep_sources: bool
) -> Path:
    """Gives the folder with its programs."""
    build = Build(cached_toolchain_folder().absolute(), jobs or os.cpu_count() or 1, mirror, folder)
    finished = build.prefix / FINISHED_STAMP
    build.prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(build.prefix / "lock"):
        if not finished.exists() or finished.read_text() != CONTENTS:
            _prepare_host(build.shell, install_packages)
            _run_steps(build)
            finished.write_text(CONTENTS)
            if not keep_sources:
                build.tidy()
    return build.prefix / "bin"
