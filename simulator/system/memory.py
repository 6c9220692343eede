"""Main memory: the buffers that a user maps at effective addresses."""

from __future__ import annotations

import hashlib
from typing import Any

from spulab.support.errors import SpuError

LINE = 128
MAX_ZEROED_BYTES = 1 << 30


class MainMemory:
    def __init__(self) -> None:
        self._regions: dict[int, memoryview] = {}
        self._reservation: tuple[int, bytes | None] | None = None
        """The reserved line and what it held; None for the bytes once it has been written."""

    def map(self, address: int, content: Any) -> None:
        view = _writable_view(content)
        if not isinstance(address, int) or not 0 <= address <= (1 << 64) - len(view):
            raise SpuError(f"main memory must lie at a 64-bit address, not at {address!r}")
        for start, other in self._regions.items():
            if start < address + len(view) and address < start + len(other):
                raise SpuError(f"main memory at {address:#x} overlaps that at {start:#x}")
        if len(view):
            self._regions[address] = view

    def read(self, address: int, size: int) -> bytes:
        return b"".join(self._pieces(address, size))

    def write(self, address: int, data: bytes) -> None:
        done = 0
        for piece in self._pieces(address, len(data)):
            piece[:] = data[done : done + len(piece)]
            done += len(piece)
        if self._reservation and data and -len(data) < address - self._reservation[0] < LINE:
            self._reservation = self._reservation[0], None

    def check(self, address: int, size: int) -> None:
        """Refuses a range that is not all mapped."""
        self._pieces(address, size)

    @property
    def reserved_line(self) -> int | None:
        return self._reservation[0] if self._reservation else None

    def reserve(self, line: int) -> bytes:
        content = self.read(line, LINE)
        self._reservation = line, content
        return content

    def release(self) -> int | None:
        """Ends the reservation, and gives the line that it was for."""
        reservation, self._reservation = self._reservation, None
        return reservation[0] if reservation else None

    def reservation_broken(self) -> bool:
        # The owner of a buffer, or another machine that shares it, can change it without calling `write`.
        return self._reservation is not None and self._reservation[1] != self.read(self._reservation[0], LINE)

    def digest(self) -> list[bytes]:
        return [hashlib.blake2b(view).digest() for view in self._regions.values()]

    def snapshot(self) -> Any:
        return {start: bytes(view) for start, view in self._regions.items()}, self._reservation

    def restore(self, snapshot: Any) -> None:
        contents, self._reservation = snapshot
        regions, self._regions = self._regions, {}
        for start, content in contents.items():
            # A buffer that is still mapped is shared with its owner, who must see it go back too.
            if start in regions and len(regions[start]) == len(content):
                self._regions[start] = regions[start]
                self._regions[start][:] = content
            else:
                self._regions[start] = memoryview(bytearray(content))

    def _pieces(self, address: int, size: int) -> list[memoryview]:
        """The range, which may span neighbouring buffers. Nothing is given unless all of it is mapped."""
        if size < 0:
            raise SpuError(f"a size cannot be negative: {size}")
        pieces = []
        at, end = address, address + size
        while at < end:
            start = next(
                (start for start, view in self._regions.items() if 0 <= at - start < len(view)), None
            )
            if start is None:
                spans = ", ".join(f"{s:#x} to {s + len(v) - 1:#x}" for s, v in sorted(self._regions.items()))
                given = f"which is {spans}" if spans else "of which the machine was given none"
                raise SpuError(f"{size} bytes at {address:#x} are outside main memory, {given}")
            pieces.append(self._regions[start][at - start : end - start])
            at += len(pieces[-1])
        return pieces


def _writable_view(content: Any) -> memoryview:
    if isinstance(content, int):
        if not 0 <= content <= MAX_ZEROED_BYTES:
            raise SpuError(f"a size of main memory must be from 0 to 1 GiB, not {content} bytes")
        return memoryview(bytearray(content))
    dtype = getattr(content, "dtype", None)
    if dtype is not None and dtype != dtype.newbyteorder(">"):
        raise SpuError(
            f"an array as main memory is shared, so it needs the SPU's byte order, not {dtype}",
            notes=("note: array.astype(array.dtype.newbyteorder('>')) makes such a copy",),
        )
    try:
        view = memoryview(content).cast("B")
    except (TypeError, ValueError):
        raise SpuError(
            f"main memory must be a size or a contiguous buffer, not this {type(content).__name__}"
        ) from None
    return memoryview(bytearray(view)) if view.readonly else view
