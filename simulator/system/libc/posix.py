"""POSIX calls, by their numbers in libgloss's `jsre.h`."""

from __future__ import annotations

import dataclasses
import errno
import os
import stat
import struct

from spulab.simulator.system.files import MAX_OPEN_FILES, OpenFile, Storage, failure, free_number
from spulab.simulator.system.libc.call import Call, Service

_PAGE = 4096
_OPEN_FLAGS = {
    1: os.O_WRONLY,
    2: os.O_RDWR,
    64: os.O_CREAT,
    128: os.O_EXCL,
    512: os.O_TRUNC,
    1024: os.O_APPEND,
}


def _file(call: Call) -> OpenFile:
    return call.files.get(call.signed(0))


def _file_at(call: Call) -> OpenFile:
    """For `pread` and `pwrite`: a view of the file with a position of its own."""
    file = dataclasses.replace(_file(call), append=False)
    call.files.seek(file, call.signed(3), os.SEEK_SET)
    return file


def _read(call: Call, file: OpenFile) -> int:
    data = call.files.read(file, call.length(2))
    call.write(call.unsigned(1), data)
    return len(data)


def _write(call: Call, file: OpenFile) -> int:
    return call.files.write(file, call.read(call.unsigned(1), call.length(2)))


def _open(call: Call) -> int:
    flags = sum(flag for bit, flag in _OPEN_FLAGS.items() if call.unsigned(1) & bit)
    return call.files.open(call.text(0), flags, call.unsigned(2))


def _close(call: Call) -> int:
    call.files.close(call.signed(0))
    return 0


def _dup2(call: Call) -> int:
    if call.unsigned(1) >= MAX_OPEN_FILES:
        raise failure(errno.EBADF)
    call.files.tables.descriptors[call.unsigned(1)] = _file(call)
    return call.unsigned(1)


def _put_status(call: Call, mode: int, size: int, inode: int = 0, changed: float = 0) -> int:
    words = 0, inode, mode, 1, 0, 0, 0, size, _PAGE, (size + 511) // 512, *[int(changed)] * 3
    call.write(call.unsigned(1), struct.pack(">13I", *(word & 0xFFFFFFFF for word in words)))
    return 0


def _put_disk_status(call: Call, status: os.stat_result) -> int:
    return _put_status(call, status.st_mode, status.st_size, status.st_ino, status.st_mtime)


def _fstat(call: Call) -> int:
    content = _file(call).content
    if isinstance(content, Storage):
        call.files.used_folder = True
        return _put_disk_status(call, os.fstat(content.descriptor))
    if isinstance(content, int):
        return _put_status(call, stat.S_IFCHR | 0o600, 0)
    return _put_status(call, stat.S_IFREG | 0o600, len(content))


def _fsync(call: Call) -> int:
    content = _file(call).content
    if isinstance(content, Storage):
        os.fsync(content.descriptor)
    return 0


def _ftruncate(call: Call) -> int:
    call.files.resize(_file(call), call.signed(1))
    return 0


def _truncate(call: Call) -> int:
    os.truncate(call.files.resolve(call.text(0)), call.signed(1))
    return 0


def _access(call: Call) -> int:
    path = call.files.resolve(call.text(0))
    path.stat()
    if not os.access(path, call.unsigned(1) & 7):
        raise failure(errno.EACCES)
    return 0


def _unlink(call: Call) -> int:
    call.files.resolve(call.text(0), follow=False).unlink()
    return 0


def _mkdir(call: Call) -> int:
    call.files.resolve(call.text(0)).mkdir(call.unsigned(1) & 0o777)
    return 0


def _rmdir(call: Call) -> int:
    call.files.resolve(call.text(0), follow=False).rmdir()
    return 0


def _chdir(call: Call) -> int:
    path = call.files.resolve(call.text(0))
    if not stat.S_ISDIR(path.stat().st_mode):
        raise failure(errno.ENOTDIR)
    call.files.tables.current = str(path)
    return 0


def _getcwd(call: Call) -> int:
    name = os.fsencode(call.files.resolve(b".")) + b"\0"
    if len(name) > call.unsigned(1):
        raise failure(errno.ERANGE)
    call.write(call.unsigned(0), name)
    return call.unsigned(0)


def _opendir(call: Call) -> int:
    listings = call.files.tables.listings
    handle = free_number(listings, 1)
    listings[handle] = [".", "..", *sorted(os.listdir(call.files.resolve(call.text(0))))], 0
    return handle


def _listing(call: Call) -> tuple[list[str], int]:
    if call.unsigned(0) not in call.files.tables.listings:
        raise failure(errno.EBADF)
    return call.files.tables.listings[call.unsigned(0)]


def _seekdir(call: Call, position: int) -> int:
    call.files.tables.listings[call.unsigned(0)] = _listing(call)[0], position
    return 0


def _readdir(call: Call) -> int:
    names, position = _listing(call)
    if position >= len(names):
        return 0
    _seekdir(call, position + 1)
    call.write(call.unsigned(1), (position + 1).to_bytes(4) + os.fsencode(names[position])[:255] + b"\0")
    return call.unsigned(1)


def _closedir(call: Call) -> int:
    _listing(call)
    del call.files.tables.listings[call.unsigned(0)]
    return 0


def _gettimeofday(call: Call) -> int:
    seconds, microseconds = divmod(call.clock.nanoseconds // 1000, 10**6)
    if call.unsigned(0):
        call.write(call.unsigned(0), struct.pack(">II", seconds & 0xFFFFFFFF, microseconds))
    if call.unsigned(1):
        call.write(call.unsigned(1), bytes(8))
    return 0


def _nanosleep(call: Call) -> int:
    seconds, nanoseconds = struct.unpack(">ii", call.read(call.unsigned(0), 8))
    if seconds < 0 or not 0 <= nanoseconds < 10**9:
        raise failure(errno.EINVAL)
    call.clock.start_nanoseconds += seconds * 10**9 + nanoseconds
    return 0


CALLS = {
    2: Service(_close),
    4: Service(_fstat),
    6: Service(lambda call: _PAGE),  # getpagesize
    7: Service(_gettimeofday),
    9: Service(lambda call: call.files.seek(_file(call), call.signed(1), call.signed(2))),  # lseek
    10: Service(lambda call: _put_disk_status(call, call.files.resolve(call.text(0), follow=False).lstat())),
    15: Service(_open),
    16: Service(lambda call: _read(call, _file(call))),
    23: Service(lambda call: _put_disk_status(call, call.files.resolve(call.text(0)).stat())),
    24: Service(_unlink),
    27: Service(lambda call: _write(call, _file(call))),
    28: Service(_ftruncate),
    29: Service(_access),
    30: Service(lambda call: call.files.add(_file(call))),  # dup
    32: Service(_nanosleep),
    33: Service(_chdir),
    35: Service(_mkdir),
    37: Service(_rmdir),
    43: Service(_getcwd, 0),
    48: Service(_fsync),
    49: Service(_fsync),  # fdatasync
    50: Service(_dup2),
    52: Service(_truncate),
    55: Service(_opendir, 0),
    56: Service(_closedir),
    57: Service(_readdir, 0),
    58: Service(lambda call: _seekdir(call, 0)),  # rewinddir
    59: Service(lambda call: _seekdir(call, call.unsigned(1))),
    60: Service(lambda call: _listing(call)[1]),  # telldir
    61: Service(lambda call: 0),  # sched_yield: no other thread is waiting
    65: Service(lambda call: _read(call, _file_at(call))),  # pread
    66: Service(lambda call: _write(call, _file_at(call))),  # pwrite
}
