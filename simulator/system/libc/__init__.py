"""The host's half of newlib's C library for the SPU.

The library stops with a code that names a class of calls. The word after the `stop` holds the call's number
in its top byte, and below it the address of the arguments, one to a quadword. The result goes into word 0 of
the first of them, and `errno` into word 3.
"""

from __future__ import annotations

import copy
import errno
import struct

from spulab.simulator.system.files import Files, Refused
from spulab.simulator.system.libc import posix, stdio
from spulab.simulator.system.libc.call import Call, Clock, linux_errno
from spulab.simulator.system.seam import Machine

CLASSES = {0x2100: stdio.CALLS, 0x2101: posix.CALLS}


def serve(code: int, pc: int, machine: Machine, files: Files, clock: Clock) -> None:
    """`Files` journals what is read and written. A call that uses the folder is journalled as a whole."""
    journal = files.journal
    if journal is None:
        _serve(code, pc, machine, files, clock)
    elif journal.is_next(request := ("call", clock.cycle)):
        writes, tables = journal.replay(request)
        files.tables = copy.deepcopy(tables)
        for address, data in writes:
            machine.write(address, data)
    elif journal.is_replaying:
        # Without the folder, a call that the first run did not make can change nothing.
        folder, files.folder = files.folder, None
        try:
            _serve(code, pc, machine, files, clock)
        finally:
            files.folder = folder
    else:
        length, files.used_folder = len(journal), False
        with machine.logging_writes() as writes:
            _serve(code, pc, machine, files, clock)
        if files.used_folder:
            journal.replace_since(length, request, (writes, copy.deepcopy(files.tables)))


def _serve(code: int, pc: int, machine: Machine, files: Files, clock: Clock) -> None:
    number, address = divmod(int.from_bytes(machine.read(pc + 4, 4)), 1 << 24)
    call = Call(machine, address, files, clock)
    service = CLASSES[code].get(number)
    if service is None:
        machine.warn(f"host call {number} of class {code:#x} is not provided; it fails with ENOSYS")
        result, error = -1, errno.ENOSYS
    else:
        try:
            result, error = service.function(call), 0
        except OSError as failure:
            if isinstance(failure, Refused):
                machine.warn(str(failure.strerror))
            result, error = service.on_failure, failure.errno or errno.EIO
    call.write(address, struct.pack(">4I", result & 0xFFFFFFFF, 0, 0, linux_errno(error)))
