"""The table of rewrites between the pipes.

Many instructions of the even pipe only rearrange bytes, given the right immediate or constant: a shift by 8,
a mask, a select, the `or` of two values with no byte in common. The table says which bytes each one gives.
Any chain of them over two registers is then one `shufb`, and some shuffles are one of them. The checker
names values by the same table, so it knows every such rewrite without being told of it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from spulab.isa.instruction_set import INSTRUCTIONS
from spulab.scheduler.ir.operations import READ_ONLY, Op, make

Byte = int | tuple[int, int]
"""A known byte, or (a value, the index of one of its bytes)."""
Bytes = tuple[Byte, ...]
_Rule = Callable[..., Sequence[Byte | None]]

SHUFFLE_CONSTANTS = {0x00: 0x80, 0xFF: 0xC0, 0x80: 0xE0}
"""The bytes that `shufb` can make, and the control byte for each."""
POOL_SECTION = ".rodata.spulab"
_POOL = ".Lspulab_"
_LQR = INSTRUCTIONS["lqr"]


def bytes_of(value: int) -> Bytes:
    return tuple((value, index) for index in range(16))


def as_constant(form: Bytes) -> bytes | None:
    known = [byte for byte in form if isinstance(byte, int)]
    return bytes(known) if len(known) == 16 else None


def load_constant(result: int, content: bytes) -> Op:
    """Its label spells the constant out, so code that uses one needs no table beside it."""
    return make("lqr", result, immediate=_POOL + content.hex(), region=READ_ONLY)


def pooled(op: Op) -> bytes | None:
    """The constant that an instruction from `load_constant` loads. The output must define its label."""
    label = op.immediates[0] if op.definition is _LQR else None
    if isinstance(label, str) and label.startswith(_POOL) and len(label) == len(_POOL) + 32:
        return bytes.fromhex(label.removeprefix(_POOL))
    return None


def rearranged(op: Op, sources: Sequence[Bytes]) -> Bytes | None:
    """The bytes of the instruction's result, if each is a constant or a byte of a source."""
    if content := pooled(op):
        return tuple(content)
    rule = TABLE.get(op.definition.mnemonic)
    if rule is None or not all(isinstance(immediate, int) for immediate in op.immediates):
        return None
    result = tuple(byte for byte in rule(*sources, *op.immediates) if byte is not None)
    return result if len(result) == 16 else None


def _splat(size: int, number: int) -> Bytes:
    return tuple((number % (1 << 8 * size)).to_bytes(size, "big")) * (16 // size)


def _shift(size: int, direction: int) -> _Rule:
    """Left if `direction` is 1; right, by a negated count, if it is -1. Counts wrap at twice the width."""

    def rule(source: Bytes, count: int) -> list[Byte]:
        distance, bits = divmod(direction * count % (16 * size), 8)
        reads = (index + direction * distance for index in range(0 if bits else 16))
        return [source[read] if read // size == index // size else 0 for index, read in enumerate(reads)]

    return rule


def _rotate(size: int) -> _Rule:
    def rule(source: Bytes, count: int) -> list[Byte]:
        distance, bits = divmod(count, 8)
        return [
            source[index - index % size + (index + distance) % size] for index in range(0 if bits else 16)
        ]

    return rule


def _by_bytes(rule: _Rule) -> _Rule:
    return lambda source, count: rule(source, 8 * count)


def _bitwise(operation: Callable[[int, int], int], neutral: int, absorbing: int | None) -> _Rule:
    def combine(a: Byte, b: Byte) -> Byte | None:
        if isinstance(a, int) and isinstance(b, int):
            return operation(a, b)
        return a if b == neutral else b if a == neutral else absorbing if absorbing in (a, b) else None

    return lambda a, b: list(map(combine, a, b))


def _with_immediate(rule: _Rule, size: int) -> _Rule:
    return lambda source, number: rule(source, _splat(size, number))


def _select(a: Bytes, b: Bytes, mask: Bytes) -> list[Byte | None]:
    return [
        x if chosen == 0 else y if chosen == 0xFF else None for x, y, chosen in zip(a, b, mask, strict=True)
    ]


def _shuffle(a: Bytes, b: Bytes, pattern: Bytes) -> list[Byte]:
    both = a + b
    known = as_constant(pattern) or b""
    return [both[c % 32] if c < 0x80 else 0 if c < 0xC0 else 0xFF if c < 0xE0 else 0x80 for c in known]


_AND = _bitwise(operator.and_, 0xFF, 0)
_OR = _bitwise(operator.or_, 0, 0xFF)

TABLE: dict[str, _Rule] = {
    # The even pipe.
    "shli": _shift(4, 1),
    "shlhi": _shift(2, 1),
    "rotmi": _shift(4, -1),
    "rothmi": _shift(2, -1),
    "roti": _rotate(4),
    "rothi": _rotate(2),
    "and": _AND,
    "andi": _with_immediate(_AND, 4),
    "andhi": _with_immediate(_AND, 2),
    "or": _OR,
    "ori": _with_immediate(_OR, 4),
    "orhi": _with_immediate(_OR, 2),
    "xor": _bitwise(operator.xor, 0, None),
    "selb": _select,
    "il": lambda number: _splat(4, number),
    "ila": lambda number: _splat(4, number),
    "ilh": lambda number: _splat(2, number),
    "ilhu": lambda number: _splat(4, number << 16),
    "iohl": lambda source, number: _OR(source, _splat(4, number & 0xFFFF)),
    # The odd pipe.
    "shufb": _shuffle,
    "shlqbyi": _by_bytes(_shift(16, 1)),
    "rotqmbyi": _by_bytes(_shift(16, -1)),
    "rotqbyi": _by_bytes(_rotate(16)),
    "fsmbi": lambda mask: [0xFF * (mask >> 15 - index & 1) for index in range(16)],
}
