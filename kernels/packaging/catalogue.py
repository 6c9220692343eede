"""Finding a kernel by its name, or in a user's file. No generator is imported until it is asked for."""

from __future__ import annotations

import importlib
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spulab.kernels.kernel import Kernel
from spulab.support.errors import Location, SpuError, did_you_mean
from spulab.support.files import read_bytes


class Entry(NamedTuple):
    """One kernel, or a family whose names are `name` followed by a size."""

    name: str
    module: str
    """It has `kernel() -> Kernel`, or `kernel(size: int) -> Kernel` for a family."""
    sizes: Sequence[int] = ()
    headline: bool = False
    """Whether `spulab bench` runs it when given no name."""

    @property
    def names(self) -> list[str]:
        return [f"{self.name}{size}" for size in self.sizes] or [self.name]

    @property
    def pattern(self) -> str:
        return f"{self.name}N" if self.sizes else self.name

    @property
    def offer(self) -> str:
        """The sizes of a family, in words."""
        if isinstance(self.sizes, range):
            return f"N is a multiple of {self.sizes.step} from {self.sizes[0]} to {self.sizes[-1]}"
        return f"N is one of {', '.join(map(str, self.sizes))}"


ENTRIES: tuple[Entry, ...] = (
    Entry("x25519-paper", "spulab.kernels.suites.x25519_paper", headline=True),
    Entry("x25519", "spulab.kernels.suites.x25519", headline=True),
    Entry("modmul-p", "spulab.kernels.suites.modular.modmul", (192, 224, 255, 256, 384, 521)),
    Entry("montmul-", "spulab.kernels.suites.modular.montmul", range(64, 1025, 32)),
)


def kernel_names() -> list[str]:
    return [name for entry in ENTRIES for name in entry.names]


def names_a_kernel(name: str) -> bool:
    """Whether `find_kernel` is the one to accept or refuse this argument of a command."""
    if name.endswith(".py"):
        return True
    in_family = any(entry.sizes and name.startswith(entry.name) for entry in ENTRIES)
    return not Path(name).is_file() and (name in kernel_names() or (in_family and not Path(name).suffix))


def find_kernel(name: str) -> Kernel:
    """The kernel of this name, or the `KERNEL` of this Python file."""
    if name.endswith(".py"):
        return _run_file(name)
    for entry in ENTRIES:
        if name in entry.names:
            size = [entry.sizes[entry.names.index(name)]] if entry.sizes else []
            kernel: Kernel = importlib.import_module(entry.module).kernel(*size)
            return kernel
    for entry in ENTRIES:
        if entry.sizes and name.startswith(entry.name.partition("-")[0]):
            raise SpuError(f"there is no kernel '{name}'; in {entry.pattern}, {entry.offer}")
    offered = ", ".join(entry.pattern for entry in ENTRIES)
    raise SpuError(
        f"there is no kernel '{name}'{did_you_mean(name, kernel_names())}",
        notes=(f"The kernels are {offered}, or a generator of your own in FILE.py.",),
    )


_users_files: dict[str, str] = {}
"""The generator files that were run, each with its folder."""


@contextmanager
def running_users_code() -> Iterator[None]:
    """Lets a generator file import its neighbours, and reports what goes wrong in it at its own line."""
    folders = [folder for folder in dict.fromkeys(reversed(_users_files.values())) if folder not in sys.path]
    sys.path += folders
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in _users_files]
        if not frames or (isinstance(error, SpuError) and error.location):
            raise
        place = Location(frames[-1].filename, frames[-1].lineno or 0)
        if isinstance(error, SpuError):
            raise SpuError(error.cause, place, error.notes) from error
        raise SpuError(f"{type(error).__name__}: {error}", place) from error
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in folders]


def _run_file(path: str) -> Kernel:
    try:
        code = compile(read_bytes(path), path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        place = Location(path, getattr(error, "lineno", None) or 0)
        raise SpuError(str(getattr(error, "msg", error)), place) from None
    _users_files[path] = str(Path(path).resolve().parent)
    # Dataclasses look their module up by name.
    module = types.ModuleType(f"spulab_generator_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    with running_users_code():
        exec(code, module.__dict__)
    kernel = getattr(module, "KERNEL", None)
    if not isinstance(kernel, Kernel):
        raise SpuError("the file must set KERNEL to a spulab.kernels.Kernel", Location(path))
    return kernel
