"""Finding and running spu-gcc and its binutils."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spulab.support.cache import cache_folder
from spulab.support.errors import Location, SpuError

SETTING = "SPULAB_GCC"
FINISHED_STAMP = "finished"
HOW_TO_GET = (
    "Run `spulab toolchain` to build one (about a quarter of an hour), "
    f"or put spu-gcc on PATH, or name it in {SETTING}."
)
_COMPILER_NAMES = ("spu-gcc", "spu-elf-gcc")
_NOP_127 = bytes.fromhex("4020007f")
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal error|[Ee]rror): (.*)$", re.MULTILINE)

Argument = str | os.PathLike[str]


class LinkRecipe(NamedTuple):
    first: list[Path]
    """The start-up code."""
    libraries: list[Path]
    last: list[Path]


@dataclass(frozen=True)
class Toolchain:
    gcc: Path

    def tool(self, name: str) -> Path:
        """The path of `gcc`, `as`, `ld`, `objdump` and so on."""
        if name == "gcc":
            return self.gcc
        sibling = self.gcc.with_name(self.gcc.name.rpartition("gcc")[0] + name)
        if sibling.name != name and sibling.exists():
            return sibling
        return Path(self.run("gcc", f"-print-prog-name={name}").strip())

    @functools.cached_property
    def has_cpp(self) -> bool:
        return os.path.isabs(self.run("gcc", "-print-file-name=libstdc++.a").strip())

    def run(self, name: str, *arguments: Argument, folder: Path | None = None) -> str:
        """Runs a tool and gives its standard output. If it fails, its complaint becomes a SpuError."""
        return self.communicate(name, *arguments, folder=folder)[0]

    def communicate(
        self, name: str, *arguments: Argument, folder: Path | None = None, dependencies: Path | None = None
    ) -> tuple[str, str]:
        """Like `run`, but gives the standard error too. GCC lists what it includes in `dependencies`."""
        listing = {"SUNPRO_DEPENDENCIES": str(dependencies)} if dependencies else {}
        tool = self.tool(name)
        try:
            done = subprocess.run(
                [tool, *arguments],
                cwd=folder,
                env={**os.environ, "LC_ALL": "C", **listing},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                check=False,
            )
        except (OSError, ValueError) as error:
            raise SpuError(f"cannot run {tool}: {getattr(error, 'strerror', error)}") from None
        if done.returncode:
            raise _complaint(tool.name, done.stderr)
        return done.stdout, done.stderr

    def include_folders(self) -> list[Path]:
        """Where the compiler looks for `<headers>`."""
        _, said = self.communicate("gcc", "-E", "-v", "-xc", os.devnull)
        listed = said.partition("<...> search starts here:")[2].partition("End of search list")[0]
        return [Path(line.strip()) for line in listed.splitlines() if line.strip()]

    def link_recipe(self, flags: Sequence[str] = ()) -> LinkRecipe:
        """What the compiler, given these flags, would link a program's own files with."""
        _, said = self.communicate("gcc", "-###", os.devnull, *flags, "-lm")
        words = next(shlex.split(line) for line in reversed(said.splitlines()) if line.startswith(" "))
        folders = [Path(word[2:]) for word in words if word.startswith("-L")]
        libraries = []
        for word in dict.fromkeys(word for word in words if word.startswith("-l")):
            candidates = (folder / f"lib{word[2:]}.a" for folder in folders)
            if library := next((path for path in candidates if path.is_file()), None):
                libraries.append(library)
            elif word != "-lm":
                raise SpuError(
                    f"cannot find the library for {word}; -L in the compiler's flags adds a folder"
                )
        own = words.index(os.devnull)
        first, last = ([Path(w) for w in part if w.endswith(".o")] for part in (words[:own], words[own:]))
        return LinkRecipe(first, libraries, last)


def cached_toolchain_folder() -> Path:
    return cache_folder() / "toolchain"


def find_toolchain() -> Toolchain | None:
    """The compiler named by the setting, or else on PATH, or else in the cache."""
    if chosen := os.environ.get(SETTING):
        found = shutil.which(chosen) or _compiler_in(os.pathsep.join([chosen, os.path.join(chosen, "bin")]))
        if not found:
            raise SpuError(f"{SETTING} is '{chosen}', which is neither a compiler nor a folder with spu-gcc")
    else:
        found = _compiler_in(None)
    if not found and (cached_toolchain_folder() / FINISHED_STAMP).exists():
        found = _compiler_in(str(cached_toolchain_folder() / "bin"))
    return _checked(Path(found).absolute()) if found else None


def require_toolchain(purpose: str, location: Location | None = None) -> Toolchain:
    toolchain = find_toolchain()
    if toolchain is None:
        raise SpuError(f"{purpose} needs spu-gcc, and none was found", location, (HOW_TO_GET,))
    return toolchain


def toolchain_sources() -> Path | None:
    """The folder with the parts of `binutils/`, `gcc/` and `newlib/` that `make toolchain` keeps."""
    folder = cached_toolchain_folder()
    return folder / "src" if (folder / FINISHED_STAMP).exists() else None


def _compiler_in(path: str | None) -> str | None:
    return next(filter(None, (shutil.which(name, path=path) for name in _COMPILER_NAMES)), None)


@functools.cache
def _checked(gcc: Path) -> Toolchain:
    """Refuses a toolchain whose assembler takes `nop 127`, which GCC emits, for the `.nop` directive."""
    toolchain = Toolchain(gcc)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "nop.s").write_text("nop 127\n")
        toolchain.run("gcc", "-c", "nop.s", folder=folder)
        if _NOP_127 not in (folder / "nop.o").read_bytes():
            raise SpuError(f"{gcc} does not assemble `nop 127` to the word 0x4020007f", notes=(HOW_TO_GET,))
    return toolchain


def _complaint(tool: str, output: str) -> SpuError:
    lines = tuple(output.rstrip().splitlines()[:40])
    if first := _DIAGNOSTIC.search(output):
        return SpuError(first[3], Location(first[1], int(first[2])), (f"{tool} said:", *lines))
    return SpuError(f"{tool} failed", notes=lines)
