"""The files that a program can reach: the standard streams, and those inside the host's folder.

Failures are `OSError`s, which the program sees as `errno`.
"""

from __future__ import annotations

import copy
import errno
import io
import os
import stat
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from spulab.simulator.system.journal import Journal
from spulab.support.errors import Location, SpuError

# Without the first, opening a named pipe would wait for its other end. Only Windows has the second.
_ALWAYS: int = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_Answer = TypeVar("_Answer")

MAX_OPEN_FILES = 256
MAX_TEMPORARY_BYTES = 64 << 20


class Refused(PermissionError):
    """The program named a file that it may not reach."""


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Console:
    def __init__(self, stdin: bytes | BinaryIO, stdout: BinaryIO | None, stderr: BinaryIO | None) -> None:
        for name, stream in ("stdin", stdin), ("stdout", stdout), ("stderr", stderr):
            if isinstance(stream, str | io.TextIOBase):
                raise SpuError(f"{name} must be binary, not text")
        self._own_input = isinstance(stdin, bytes | bytearray)
        self._input: BinaryIO = io.BytesIO(stdin) if isinstance(stdin, bytes | bytearray) else stdin
        self._outputs = {1: stdout, 2: stderr}
        self._captured = {1: bytearray(), 2: bytearray()}

    def captured(self, number: int) -> bytes:
        return bytes(self._captured[number])

    def read(self, size: int) -> bytes:
        # On a terminal or a pipe, `read` would wait for all of `size`.
        return bytes(getattr(self._input, "read1", self._input.read)(size))

    def write(self, number: int, data: bytes) -> None:
        stream = self._outputs[number]
        if stream is None:
            self._captured[number] += data
            return
        try:
            stream.write(data)
            stream.flush()
        except OSError as error:
            raise SpuError(f"cannot write the program's output: {error.strerror}") from None

    def snapshot(self) -> Any:
        return self._input.tell() if self._own_input else None, copy.deepcopy(self._captured)

    def restore(self, snapshot: Any) -> None:
        if snapshot[0] is not None and self._own_input:
            self._input.seek(snapshot[0])
        self._captured = copy.deepcopy(snapshot[1])


class Storage:
    """A file on disk. Snapshots share it, and it is closed when the last user lets go."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def at(self, position: int) -> int:
        """The descriptor, moved to a position."""
        os.lseek(self.descriptor, position, os.SEEK_SET)
        return self.descriptor

    def __deepcopy__(self, memo: Any) -> Storage:
        return self


@dataclass
class OpenFile:
    content: Storage | bytearray | int
    """A file on disk, a temporary file, or the number of a standard stream."""
    readable: bool = True
    writable: bool = True
    append: bool = False
    position: int = 0


@dataclass
class Stream:
    """A `FILE` of the C library. It has no buffer, but for what was pushed back."""

    descriptor: int
    pushed_back: bytearray = field(default_factory=bytearray)
    at_end: bool = False
    failed: bool = False


@dataclass
class FileTables:
    descriptors: dict[int, OpenFile] = field(
        default_factory=lambda: {n: OpenFile(n, readable=n == 0, writable=n != 0) for n in range(3)}
    )
    streams: dict[int, Stream] = field(default_factory=lambda: {n + 1: Stream(n) for n in range(3)})
    listings: dict[int, tuple[list[str], int]] = field(default_factory=dict)
    """Open directories: the names, and how many have been read."""
    current: str = "."
    temporary_names: int = 0


class Files:
    def __init__(self, console: Console, folder: str | os.PathLike[str] | None) -> None:
        if folder is not None and not os.path.isdir(folder):
            raise SpuError("the host folder is not a folder", Location(os.fspath(folder)))
        self.console = console
        self.folder = None if folder is None else Path(os.path.realpath(folder))
        self.tables = FileTables()
        self.journal: Journal | None = None
        self.used_folder = False
        """Whether a name has been looked up, or a file's status asked for, since this was last cleared."""

    def _once(self, request: object, action: Callable[[], _Answer]) -> _Answer:
        return action() if self.journal is None else self.journal.once(request, action)

    def resolve(self, name: bytes, *, follow: bool = True) -> Path:
        """Where a name leads. With `follow` off it names an entry itself, so it cannot be the folder."""
        text, self.used_folder = os.fsdecode(name), True
        if self.folder is None:
            raise Refused(errno.EACCES, f"the program was refused {text!r}: it was given no host folder")
        if not text:
            raise failure(errno.ENOENT)
        whole = self.folder / self.tables.current / text
        if follow or whole.name == "..":
            path = Path(os.path.realpath(whole))
        else:
            path = Path(os.path.realpath(whole.parent), whole.name)
        if not (path if follow else path.parent).is_relative_to(self.folder):
            raise Refused(errno.EACCES, f"the program was refused {text!r}: it is outside the host folder")
        # `realpath` gives up at a loop of links, and leaves the links after it unresolved.
        if any(part.is_symlink() for part in ((path, *path.parents) if follow else path.parents)):
            raise failure(errno.ELOOP)
        return path

    def open(self, name: bytes, flags: int, mode: int = 0o666) -> int:
        storage = Storage(os.open(self.resolve(name), flags | _ALWAYS, mode & 0o777))
        kind = os.fstat(storage.descriptor).st_mode
        if not stat.S_ISREG(kind):
            raise failure(errno.EISDIR if stat.S_ISDIR(kind) else errno.EACCES)
        access = flags & (os.O_WRONLY | os.O_RDWR)
        return self.add(OpenFile(storage, access != os.O_WRONLY, access != 0, bool(flags & os.O_APPEND)))

    def add(self, file: OpenFile) -> int:
        descriptor = free_number(self.tables.descriptors, 0)
        self.tables.descriptors[descriptor] = file
        return descriptor

    def get(self, descriptor: int) -> OpenFile:
        if descriptor not in self.tables.descriptors:
            raise failure(errno.EBADF)
        return self.tables.descriptors[descriptor]

    def close(self, descriptor: int) -> None:
        self.get(descriptor)
        del self.tables.descriptors[descriptor]

    def read(self, file: OpenFile, size: int) -> bytes:
        if not file.readable:
            raise failure(errno.EBADF)
        content = file.content
        if isinstance(content, int):
            return self._once(("read", content, size), lambda: self.console.read(size))
        if isinstance(content, Storage):
            data = self._once(("read", file.position, size), lambda: os.read(content.at(file.position), size))
        else:
            data = bytes(content[file.position : file.position + size])
        file.position += len(data)
        return data

    def write(self, file: OpenFile, data: bytes) -> int:
        if not file.writable:
            raise failure(errno.EBADF)
        content = file.content
        if isinstance(content, int):
            self._once(("write", content, data), lambda: self.console.write(content, data))
            return len(data)
        if file.append:
            file.position = self.size(file)
        if isinstance(content, Storage):
            request = "write", file.position, data
            data = data[: self._once(request, lambda: os.write(content.at(file.position), data))]
        else:
            self.resize(file, max(len(content), file.position + len(data)))
            content[file.position : file.position + len(data)] = data
        file.position += len(data)
        return len(data)

    def seek(self, file: OpenFile, offset: int, whence: int) -> int:
        origins = 0, file.position, self.size(file)
        if not 0 <= whence < len(origins) or not 0 <= origins[whence] + offset < 1 << 31:
            raise failure(errno.EINVAL)
        file.position = origins[whence] + offset
        return file.position

    def size(self, file: OpenFile) -> int:
        if isinstance(file.content, int):
            raise failure(errno.ESPIPE)
        if isinstance(content := file.content, Storage):
            return self._once("size", lambda: os.fstat(content.descriptor).st_size)
        return len(content)

    def resize(self, file: OpenFile, size: int) -> None:
        if isinstance(file.content, int) or size < 0:
            raise failure(errno.EINVAL)
        if isinstance(content := file.content, Storage):
            self._once(("resize", size), lambda: os.ftruncate(content.descriptor, size))
        elif size > MAX_TEMPORARY_BYTES:
            raise failure(errno.EFBIG)
        else:
            content[size:] = bytes(max(0, size - len(content)))

    def snapshot(self) -> Any:
        return self.console.snapshot(), copy.deepcopy(self.tables)

    def restore(self, snapshot: Any) -> None:
        self.console.restore(snapshot[0])
        self.tables = copy.deepcopy(snapshot[1])


def free_number(table: dict[int, Any], lowest: int) -> int:
    if len(table) >= MAX_OPEN_FILES:
        raise failure(errno.EMFILE)
    return next(number for number in range(lowest, lowest + len(table) + 1) if number not in table)
