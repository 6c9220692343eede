"""Reading users' files within a limit, and writing ours whole or not at all."""

from __future__ import annotations

import contextlib
import contextvars
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from spulab.support.errors import Location, SpuError

MAX_FILE_BYTES = 64 << 20
SOURCE_SUFFIXES = (".c", ".h", ".s", ".sx", ".i", ".inc", ".cc", ".cpp", ".cxx", ".hpp")

StrPath = str | os.PathLike[str]
Content = str | bytes | Iterable[str]
"""Text is written as UTF-8. A long one may come in parts."""


@dataclass
class _Touched:
    read: set[object] = field(default_factory=set)
    written: set[object] = field(default_factory=set)
    names_read: set[str] = field(default_factory=set)


_touched: contextvars.ContextVar[_Touched | None] = contextvars.ContextVar("touched", default=None)


@contextlib.contextmanager
def guarding_inputs() -> Iterator[set[str]]:
    """Within it, no output replaces a file that was read, or an earlier output. It gathers their names."""
    touched = _Touched()
    token = _touched.set(touched)
    try:
        yield touched.names_read
    finally:
        _touched.reset(token)


_only_folder: contextvars.ContextVar[Path | None] = contextvars.ContextVar("only_folder", default=None)


@contextlib.contextmanager
def reading_only_within(folder: StrPath) -> Iterator[None]:
    """`read_bytes` then refuses all but the plain files below it, wherever their links lead."""
    token = _only_folder.set(Path(os.path.realpath(folder)))
    try:
        yield
    finally:
        _only_folder.reset(token)


def note_inputs(paths: Iterable[StrPath]) -> None:
    """For files that something other than `read_bytes` has read."""
    if touched := _touched.get():
        names = [os.fspath(path) for path in paths]
        touched.read.update(map(_identity, names))
        touched.names_read.update(names)


def _identity(path: StrPath) -> object:
    """The same for all names of one file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def read_bytes(path: StrPath, limit: int = MAX_FILE_BYTES) -> bytes:
    place = Location(os.fspath(path))
    try:
        if folder := _only_folder.get():
            if not Path(os.path.realpath(path)).is_relative_to(folder):
                raise SpuError("the file is outside the answer's own folder", place)
            if is_stream(path):
                raise SpuError("it is not a plain file", place)
        with open(path, "rb") as file:
            # A pipe or a device has no size, so the read is capped too.
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise SpuError(f"cannot read the file: {getattr(error, 'strerror', error)}", place) from None
    if too_large or len(data) > limit:
        size = f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit} bytes"
        raise SpuError(f"the file is larger than the limit of {size}", place)
    note_inputs([path])
    return data


def is_stream(path: StrPath) -> bool:
    """Whether it is written to as it is. Renaming over `/dev/stdout` or a pipe would destroy it."""
    is_descriptor = os.path.abspath(path).startswith(
        ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
    )
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def check_outputs(paths: Iterable[StrPath | None], *, updating: bool = False) -> None:
    """Refuses outputs that would destroy something. With `updating` they may be files that were read."""
    touched = _touched.get() or _Touched()
    planned = set() if updating else set(touched.written)
    for path in paths:
        if path is None or is_stream(path):
            continue
        identity, place = _identity(path), Location(os.fspath(path))
        if identity in touched.read and not updating:
            raise SpuError("the output would replace one of the input files", place)
        if identity in planned:
            raise SpuError("two outputs would go to this one file; choose another name for one", place)
        if os.path.exists(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
            raise SpuError("cannot write the file: it is read-only", place)
        planned.add(identity)


def write_atomically(path: StrPath, content: Content, *, updating: bool = False) -> None:
    write_all_atomically({Path(path): content}, updating=updating)


def write_all_atomically(files: Mapping[Path, Content], *, updating: bool = False) -> None:
    """Replaces no file until all the new ones are on disk."""
    staged: list[tuple[Path, Path]] = []
    path = Path()
    try:
        check_outputs(files, updating=updating)
        for path, content in files.items():
            if is_stream(path):  # A folder fails here, in time.
                _write(path, os.O_APPEND, 0, content)
                continue
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary = target.with_name(f".spulab-{secrets.token_hex(6)}.tmp")
            staged.append((temporary, target))
            # A kill may leave this copy behind, so until it is whole only its owner can read it.
            _write(temporary, os.O_CREAT | os.O_EXCL, 0o600 if target.exists() else 0o666, content)
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        for temporary, path in staged:
            temporary.replace(path)
            if touched := _touched.get():
                touched.written.add(_identity(path))
    except OSError as error:
        raise SpuError(f"cannot write the file: {error.strerror}", Location(str(path))) from None
    finally:
        for temporary, _ in staged:
            with contextlib.suppress(OSError):
                temporary.unlink()


def _write(path: Path, flags: int, mode: int, content: Content) -> None:
    with open(os.open(path, os.O_WRONLY | getattr(os, "O_BINARY", 0) | flags, mode), "wb") as file:
        for part in [content] if isinstance(content, str | bytes) else content:
            file.write(part.encode("utf-8", "surrogateescape") if isinstance(part, str) else part)
