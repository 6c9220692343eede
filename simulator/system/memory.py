"""Main memory: the buffers that a user maps at effective addresses."""

from __future__ import annotations

import hashlib
import itertools
from typing import Any

from spulab.support.errors import SpuError

LINE = 128
MAX_ZEROED_BYTES = 1 << 30
_PAGE = 1 << 16


class MainMemory:
    def __init__(self) -> None:
        self.regions: dict[int, memoryview] = {}
        self.mappings = 0
        """Counts the changes of `regions`."""
        self.reservations: dict[int, tuple[int, bytes | None]] = {}
        """By SPU, the reserved line and what it held; None for the bytes once it has been written."""
        self._saved: dict[int, list[bytes]] = {}
        """The pages of the latest snapshot, which the next one shares unless they have changed."""

    def map(self, address: int, content: Any) -> None:
        view = _writable_view(content)
        if not isinstance(address, int) or not 0 <= address <= (1 << 64) - len(view):
            raise SpuError(f"main memory must lie at a 64-bit address, not at {address!r}")
        for start, other in self.regions.items():
            if start < address + len(view) and address < start + len(other):
                raise SpuError(f"main memory at {address:#x} overlaps that at {start:#x}")
        if len(view):
            self.regions[address] = view
            self.mappings += 1

    def read(self, address: int, size: int) -> bytes:
        return b"".join(self._pieces(address, size))

    def write(self, address: int, data: bytes) -> list[int]:
        """Gives the SPUs whose reservations it ends."""
        done = 0
        for piece in self._pieces(address, len(data)):
            piece[:] = data[done : done + len(piece)]
            done += len(piece)
        if not self.reservations or not data:
            return []
        losers = [spu for spu, (line, _) in self.reservations.items() if -len(data) < address - line < LINE]
        self.reservations |= {spu: (self.reservations[spu][0], None) for spu in losers}
        return losers

    def holds(self, address: int) -> bool:
        return any(0 <= address - start < len(view) for start, view in self.regions.items())

    def check(self, address: int, size: int) -> None:
        """Refuses a range that is not all mapped."""
        self._pieces(address, size)

    def reserved_line(self, spu: int) -> int | None:
        return self.reservations[spu][0] if spu in self.reservations else None

    def reserve(self, spu: int, line: int) -> bytes:
        content = self.read(line, LINE)
        self.reservations[spu] = line, content
        return content

    def release(self, spu: int) -> int | None:
        """Ends the reservation, and gives the line that it was for."""
        return self.reservations.pop(spu)[0] if spu in self.reservations else None

    def reservation_broken(self, spu: int) -> bool:
        # The owner of a buffer, or another machine that shares it, can change it without calling `write`.
        reservation = self.reservations.get(spu)
        return reservation is not None and reservation[1] != self.read(reservation[0], LINE)

    def digest(self) -> list[bytes]:
        return [hashlib.blake2b(view).digest() for view in self.regions.values()]

    def snapshot(self) -> Any:
        earlier, self._saved = self._saved, {}
        for start, view in self.regions.items():
            old_pages = itertools.chain(earlier.get(start, ()), itertools.repeat(b""))
            pages = (bytes(view[at : at + _PAGE]) for at in range(0, len(view), _PAGE))
            self._saved[start] = [
                old if old == page else page for page, old in zip(pages, old_pages, strict=False)
            ]
        return self._saved, dict(self.reservations)

    def restore(self, snapshot: Any) -> None:
        contents, self.reservations = snapshot[0], dict(snapshot[1])
        regions, self.regions = self.regions, {}
        self.mappings += 1
        for start, pages in contents.items():
            size = sum(map(len, pages))
            # A buffer that is still mapped is shared with its owner, who must see it go back too.
            is_mapped = start in regions and len(regions[start]) == size
            self.regions[start] = view = regions[start] if is_mapped else memoryview(bytearray(size))
            for at, page in zip(range(0, size, _PAGE), pages, strict=True):
                view[at : at + _PAGE] = page

    def _pieces(self, address: int, size: int) -> list[memoryview]:
        """The range, which may span neighbouring buffers. Nothing is given unless all of it is mapped."""
        if size < 0:
            raise SpuError(f"a size cannot be negative: {size}")
        for start, view in self.regions.items():
            if start <= address and address + size <= start + len(view):
                return [view[address - start : address - start + size]]
        pieces = []
        at, end = address, address + size
        while at < end:
            first = next((start for start, view in self.regions.items() if 0 <= at - start < len(view)), None)
            if first is None:
                spans = ", ".join(f"{s:#x} to {s + len(v) - 1:#x}" for s, v in sorted(self.regions.items()))
                given = f"which is {spans}" if spans else "of which the machine was given none"
                raise SpuError(f"{size} bytes at {address:#x} are outside main memory, {given}")
            pieces.append(self.regions[first][at - first : end - first])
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
