"""The MFC's commands: what each opcode asks for, how commands are ordered, and which are well formed."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from spulab.support.errors import SpuError

MAX_TRANSFER = 16384
SIGNAL_BYTES = 4


class Action(enum.Enum):
    GET = enum.auto()
    PUT = enum.auto()
    ZERO = enum.auto()
    CACHE_HINT = enum.auto()
    BARRIER = enum.auto()
    GET_AND_RESERVE = enum.auto()
    PUT_IF_RESERVED = enum.auto()
    PUT_LINE = enum.auto()


@dataclass(frozen=True)
class Opcode:
    name: str
    action: Action
    order: str = ""
    """As in the mnemonic: `f` for a fence, `b` for a barrier within the tag group."""
    is_list: bool = False


def _family(name: str, base: int, action: Action, *, lists: bool) -> dict[int, Opcode]:
    return {
        base | 4 * is_list | bits: Opcode(name + "l" * is_list + order, action, order, is_list)
        for is_list in {False, lists}
        for bits, order in enumerate(("", "b", "f"))
    }


OPCODES = {
    **_family("put", 0x20, Action.PUT, lists=True),
    **_family("putr", 0x30, Action.PUT, lists=True),
    **_family("get", 0x40, Action.GET, lists=True),
    **_family("sndsig", 0xA0, Action.PUT, lists=False),
    0x80: Opcode("sdcrt", Action.CACHE_HINT),
    0x81: Opcode("sdcrtst", Action.CACHE_HINT),
    0x89: Opcode("sdcrz", Action.ZERO),
    0x8D: Opcode("sdcrst", Action.CACHE_HINT),
    0x8F: Opcode("sdcrf", Action.CACHE_HINT),
    0xB0: Opcode("putlluc", Action.PUT_LINE),
    0xB4: Opcode("putllc", Action.PUT_IF_RESERVED),
    0xB8: Opcode("putqlluc", Action.PUT, "f"),
    0xC0: Opcode("barrier", Action.BARRIER),
    0xC8: Opcode("mfceieio", Action.BARRIER),
    0xCC: Opcode("mfcsync", Action.BARRIER),
    0xD0: Opcode("getllar", Action.GET_AND_RESERVE),
}


@dataclass(eq=False, slots=True)
class Command:
    """A queued command. While a list is under way, `local`, `low` and `size` stand for what is left of it."""

    opcode: Opcode
    local: int
    high: int
    low: int
    size: int
    tag: int
    serial: int
    after_tag: int
    """It follows the commands of its tag group with serial numbers below this."""
    after_all: int
    """It follows all commands with serial numbers below this."""
    ready_at: int
    """The cycle in which it was issued, or its stall was last acknowledged."""
    issued_by: int
    """The address of the instruction."""
    is_planned: bool = False
    """Whether all its transfers have been handed on, up to the end or to a stall."""
    will_stall: bool = False
    done_at: int = 0
    """Of its transfers so far."""
    stall_at: int | None = None
    """The cycle in which its list reaches the stall-and-notify element that it now waits at."""
    stall_reported: bool = False
    finish_at: int | None = None

    def follows(self, other: Command) -> bool:
        return other.serial < self.after_all or (other.tag == self.tag and other.serial < self.after_tag)


def check_transfer(local: int, effective: int, size: int) -> None:
    """Refuses what raises an alignment interrupt on hardware, which Linux reports as a bus error."""
    if size > MAX_TRANSFER or (size % 16 and size not in (1, 2, 4, 8)):
        raise SpuError(f"the size is {size}; it must be 1, 2, 4, 8 or a multiple of 16 up to {MAX_TRANSFER}")
    alignment = min(size, 16)
    if size and (local % alignment or effective % alignment or (local - effective) % 16):
        rule = "" if size >= 16 else " and agree in their last 4 bits"
        raise SpuError(
            f"the local address {local:#x} and the effective address {effective:#x} of {size} bytes "
            f"must be multiples of {alignment}{rule}"
        )


def check_list(address: int, size: int) -> None:
    if address % 8 or size % 8 or size > MAX_TRANSFER:
        raise SpuError(
            f"the list has {size} bytes at {address:#x}; both must be multiples of 8, "
            f"and the size at most {MAX_TRANSFER}"
        )
