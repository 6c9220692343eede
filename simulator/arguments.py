"""Python values as the SPU's ABI passes them."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spulab.isa.prototypes import CType, Prototype
from spulab.simulator.machine import Machine
from spulab.support.errors import SpuError

_BUFFER_ALIGNMENT = 128
"""A cache line, which suits DMA best."""
_GUARD = bytes(range(0x80, 0x80 + _BUFFER_ALIGNMENT))
"""Lies between two buffers, so that a store past the end of one shows, and does not reach the other."""

Buffer = bytes | bytearray | memoryview | NDArray[Any]
_BUFFERS = bytes, bytearray, memoryview, np.ndarray
Argument = int | float | str | np.number[Any] | Sequence[int] | Sequence[float] | Buffer


class Words(tuple[int, ...]):
    """A register's four words, which are passed as they are."""

    __slots__ = ()


class Placed(NamedTuple):
    """A buffer, and where its copy lies in the local store."""

    buffer: Buffer
    span: range
    guard: bytes
    """What follows it, up to the next buffer: zeros, and then a pattern."""

    def copy_back(self, machine: Machine) -> None:
        buffer = self.buffer
        if isinstance(buffer, bytes):
            return
        data = machine.read(self.span.start, len(self.span))
        if isinstance(buffer, bytearray):
            buffer[:] = data
        elif (array := np.asarray(buffer)).flags.writeable:
            array[...] = np.frombuffer(data, array.dtype.newbyteorder(">")).reshape(array.shape)

    def overrun(self, machine: Machine) -> int | None:
        """The offset of the first byte of its guard that has changed."""
        left = machine.read(self.span.stop, len(self.guard))
        if left == self.guard:
            return None
        # A store cannot but write the rest of the buffer's last quadword.
        changed = (n for n in range(-self.span.stop % 16, len(left)) if left[n] != self.guard[n])
        return next((len(self.span) + n for n in changed), None)


class Arguments:
    """Turns arguments into registers and buffers. It touches no machine, so a bad one changes nothing."""

    def __init__(
        self, top: int, address_of: Callable[[str], int], *, wide: bool, prototype: Prototype | None = None
    ) -> None:
        """Buffers go below `top`. With `wide`, integers and pointers are passed in 64 bits."""
        self.top = top
        self.registers: list[Words] = []
        self.buffers: dict[int, Placed] = {}
        """By the argument's position. Memory that is passed twice is placed once."""
        self.contents: list[tuple[int, bytes]] = []
        self.image = b""
        """All that lies from `top` up: the buffers, and their guards."""
        self._address_of = address_of
        self._wide = wide
        self._types: Iterator[CType] = iter(prototype.by_register() if prototype else ())

    def add(self, value: object) -> None:
        try:
            self.registers.append(self._words(value, next(self._types, None)))
        except SpuError as error:
            raise SpuError(f"argument {len(self.registers) + 1}: {error.cause}") from None

    def _words(self, value: object, declared: CType | None) -> Words:
        if declared is None and not self._wide and isinstance(value, (bytes, bytearray)):
            return Words((self._place(value), 0, 0, 0))  # The commonest case goes first.
        if isinstance(value, Words):
            return value
        if isinstance(value, (tuple, list)):
            return _vector(value, declared.element if declared and declared.kind == "vector" else None)
        if isinstance(value, _BUFFERS):
            _check_elements(value, declared)
            value = self._place(value)
        elif isinstance(value, str):
            value = self._address_of(value)
        elif not isinstance(value, int | float | np.integer | np.bool_ | np.floating):
            raise SpuError(
                f"cannot pass a {type(value).__name__}: give a number, a vector, a buffer or a symbol"
            )
        if declared and declared.kind in ("signed", "unsigned", "pointer", "float"):
            return _as_declared(value, declared)
        if isinstance(value, float | np.floating):
            return _split(_floats([value], 8 if isinstance(value, np.float64) else 4))
        is_word = not self._wide and not isinstance(value, np.uint64) and -(1 << 31) <= value < 1 << 32
        return Words((int(value) & 0xFFFFFFFF, 0, 0, 0)) if is_word else _split(_fit(int(value), 64))

    def _place(self, buffer: Buffer) -> int:
        for position, placed in self.buffers.items():
            if _is_the_same(buffer, placed.buffer, position):
                break
        else:
            data, pattern = content_of(buffer), _GUARD if self.buffers else b""
            padding = (self.top - len(pattern) - len(data)) % _BUFFER_ALIGNMENT
            guard = bytes(padding) + pattern
            self.top -= len(data) + len(guard)
            placed = Placed(buffer, range(self.top, self.top + len(data)), guard)
            self.contents.append((self.top, data))
            self.image = data + guard + self.image
        self.buffers[len(self.registers)] = placed
        return placed.span.start


def _is_the_same(buffer: Buffer, other: Buffer, position: int) -> bool:
    """Whether two arguments are one view of one memory. To overlap in any other way is refused."""
    if buffer is other or isinstance(buffer, bytes) or isinstance(other, bytes):
        return buffer is other
    if isinstance(buffer, bytearray) and isinstance(other, bytearray):
        return False
    one, another = np.asarray(buffer), np.asarray(other)
    if one.__array_interface__ == another.__array_interface__:
        return True
    if (one.flags.writeable or another.flags.writeable) and np.shares_memory(one, another):
        raise SpuError(
            f"it overlaps argument {position + 1}, and each gets a copy of its own; pass the same view"
        )
    return False


def _check_elements(buffer: Buffer, declared: CType | None) -> None:
    """NumPy makes arrays of 64 bits unless it is told otherwise."""
    element = declared.element if declared else None
    is_default = isinstance(buffer, np.ndarray) and buffer.dtype.kind in "if" and buffer.itemsize == 8
    if is_default and element and element.size in (2, 4):
        raise SpuError(
            f"the array's elements have 8 bytes, and the prototype's {element.size}; give it a dtype"
        )


def content_of(buffer: Buffer) -> bytes:
    if isinstance(buffer, (bytes, bytearray)):
        return bytes(buffer)
    if isinstance(buffer, memoryview) and not buffer.c_contiguous:
        raise SpuError("a memoryview must be contiguous")
    array = np.asarray(buffer)
    if array.dtype.hasobject:
        raise SpuError("cannot pass an array of Python objects")
    return array.astype(array.dtype.newbyteorder(">")).tobytes()


def _as_declared(value: Any, declared: CType) -> Words:
    if declared.kind == "float":
        return _split(_floats([value], declared.size))
    if isinstance(value, float | np.floating) and not float(value).is_integer():
        raise SpuError(f"the prototype takes an integer here, not {value}")
    number = int.from_bytes(_fit(int(value), 8 * declared.size), signed=declared.kind == "signed")
    return _split(_fit(number, max(8 * declared.size, 32)))


def returned_as(declared: CType, words: Sequence[int]) -> int | float | None:
    """The number that a C function has left in a register, if it returns one."""
    data = struct.pack(">4I", *words)
    if declared.kind == "float":
        return float(struct.unpack_from(">f" if declared.size == 4 else ">d", data)[0])
    if declared.kind not in ("signed", "unsigned", "pointer"):
        return None
    return int.from_bytes(data[: max(declared.size, 4)][-declared.size :], signed=declared.kind == "signed")


def _split(data: bytes) -> Words:
    return Words(struct.unpack(">4I", data.ljust(16, b"\0")))


def _fit(value: int, bits: int) -> bytes:
    if not -(1 << bits - 1) <= value < 1 << bits:
        raise SpuError(f"{value:#x} does not fit in {bits} bits")
    return (value % (1 << bits)).to_bytes(bits // 8)


def _floats(values: Sequence[Any], size: int) -> bytes:
    try:
        return struct.pack(f">{len(values)}{'f' if size == 4 else 'd'}", *map(float, values))
    except OverflowError:
        raise SpuError(
            "the number is too large for single precision; numpy.float64 passes a double"
        ) from None


def _vector(lanes: Sequence[Any], declared: CType | None) -> Words:
    fits = declared is not None and declared.size * len(lanes) == 16
    are_floats = fits and declared is not None and declared.kind == "float"
    if (
        len(lanes) in (2, 4, 8, 16)
        and all(isinstance(lane, numbers.Integral) for lane in lanes)
        and not are_floats
    ):
        return _split(b"".join(_fit(int(lane), 128 // len(lanes)) for lane in lanes))
    if len(lanes) not in (2, 4) or not all(isinstance(lane, numbers.Real) for lane in lanes):
        raise SpuError("a vector is 2, 4, 8 or 16 integers, or 2 or 4 floats")
    if declared and not are_floats:
        raise SpuError(f"the prototype takes a vector of {16 // declared.size} {declared.kind} lanes here")
    return _split(_floats(lanes, 16 // len(lanes)))
