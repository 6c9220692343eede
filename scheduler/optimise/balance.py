"""Moves work from the busier pipe to the other, by the table of rewrites."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from spulab.isa.processor import EVEN, ODD, Processor
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.ir.operations import Block, Op, is_move, make, move
from spulab.scheduler.optimise.rewrites import (
    SHUFFLE_CONSTANTS,
    Bytes,
    as_constant,
    bytes_of,
    load_constant,
    rearranged,
)

_PLACEHOLDER = -1
"""In a rewrite's sources, its constant."""
_EVEN_SHAPES = (
    *((mnemonic, bits) for mnemonic in ("shli", "roti") for bits in (8, 16, 24)),
    *(("rotmi", -bits) for bits in (8, 16, 24)),
    *(("shlhi", 8), ("rothi", 8), ("rothmi", -8), ("andi", 0xFF), ("andi", -0x100), ("andhi", 0xFF)),
)


class _Rewrite(NamedTuple):
    position: int
    op: Op
    constant: bytes | None
    replaces: tuple[int, ...]
    """The positions of all the instructions that it makes needless."""


def balance(
    block: Block,
    cpu: Processor,
    *,
    most_constants: int = 8,
    constants_are_free: bool = False,
    reserved: int = 0,
) -> Block:
    """An equivalent block whose busier pipe has less to do, or the same one.

    New constants are rematerialised. They are free if the caller loads them before a loop. `reserved` is the
    number of odd-pipe slots that hints and `hbrp` will take.
    """
    ops: list[Op | None] = list(block.ops)
    load = Counter(pipe_of(op.definition, cpu) for op in block.ops)
    load[ODD] += reserved + (block.branch is not None)
    busier = EVEN if load[EVEN] > load[ODD] else ODD
    rewrites = list(_rewrites(block, busier, cpu))
    savings: Counter[bytes | None] = Counter()
    for rewrite in rewrites:
        savings[rewrite.constant] += len(rewrite.replaces)
    # The longest chains first, and among those the ones whose constant serves many.
    rewrites.sort(
        key=lambda r: (-len(r.replaces), r.constant is not None, -savings[r.constant], r.constant or b"")
    )

    fresh = itertools.count(block.first_unused_value)
    constants: dict[bytes, int] = {}
    for position, op, constant, replaces in rewrites:
        is_new = constant is not None and constant not in constants
        if any(ops[other] is not block.ops[other] for other in replaces):
            continue
        if is_new and len(constants) == most_constants:
            continue
        after = load.copy()
        after.subtract(pipe_of(block.ops[other].definition, cpu) for other in replaces)
        after[pipe_of(op.definition, cpu)] += 1
        after[ODD] += is_new and not constants_are_free
        if max(after.values()) >= max(load.values()):
            continue
        load = after
        if constant is not None:
            value = constants.get(constant) or constants.setdefault(constant, next(fresh))
            op = op.renamed(
                op.result, tuple(value if source == _PLACEHOLDER else source for source in op.sources)
            )
        for other in replaces:
            ops[other] = None
        ops[position] = replace(op, source=block.ops[position].source)
    if ops == list(block.ops):
        return block
    rematerialisable = {value: load_constant(value, content) for content, value in constants.items()}
    return replace(
        block, ops=tuple(filter(None, ops)), rematerialisable={**block.rematerialisable, **rematerialisable}
    )


def _rewrites(block: Block, busier: int, cpu: Processor) -> Iterator[_Rewrite]:
    uses = Counter(source for op in block.ops for source in set(op.sources))
    uses.update([*block.kept, *block.kept])
    constants: dict[int, Bytes] = {}
    chains: dict[int, tuple[Bytes, tuple[int, ...]]] = {}
    """For a value that one instruction uses: its bytes, and the instructions that exist only to make it."""
    for value, maker in block.rematerialisable.items():
        if not maker.sources and (form := rearranged(maker, ())):
            constants[value] = form

    for position, op in enumerate(block.ops):
        if op.result is None or (op.mark and op.mark.assumed):
            continue
        forms = _forms(op, position, constants, chains)
        for form, replaces in forms:
            if any(pipe_of(block.ops[other].definition, cpu) == busier for other in replaces):
                for candidate, constant in itertools.islice(_instructions(op.result, form, 1 - busier), 1):
                    yield _Rewrite(position, candidate, constant, replaces)
        if is_move(op) and pipe_of(op.definition, cpu) == busier:
            yield _Rewrite(position, move(op.result, op.sources[0], 1 - busier), None, (position,))
        if forms and as_constant(forms[-1][0]):
            constants[op.result] = forms[-1][0]
        if forms and uses[op.result] == 1:
            chains[op.result] = forms[0]


def _forms(
    op: Op, position: int, constants: Mapping[int, Bytes], chains: Mapping[int, tuple[Bytes, tuple[int, ...]]]
) -> list[tuple[Bytes, tuple[int, ...]]]:
    """The result's bytes, with the chains that lead to it taken in and without, where two sources suffice."""
    forms = []
    for taken in dict.fromkeys([tuple(s for s in dict.fromkeys(op.sources) if s in chains), ()]):
        form = rearranged(
            op, [chains[s][0] if s in taken else constants.get(s) or bytes_of(s) for s in op.sources]
        )
        if form and len(_roots(form)) <= 2:
            forms.append((form, (*(other for source in taken for other in chains[source][1]), position)))
    return forms


def _roots(form: Bytes) -> list[int]:
    return list(dict.fromkeys(byte[0] for byte in form if not isinstance(byte, int)))


def _instructions(result: int, form: Bytes, pipe: int) -> Iterator[tuple[Op, bytes | None]]:
    """Single instructions of this pipe that give these bytes, each with the constant that it needs."""
    roots = _roots(form)
    for op, constant in _guesses(result, form, roots, pipe):
        sources = [tuple(constant or b"") if s == _PLACEHOLDER else bytes_of(s) for s in op.sources]
        if rearranged(op, sources) == form:
            yield op, constant


def _guesses(result: int, form: Bytes, roots: Sequence[int], pipe: int) -> Iterator[tuple[Op, bytes | None]]:
    if content := as_constant(form):
        word = int.from_bytes(content[:4], "big", signed=True)
        if pipe == ODD:
            yield make("fsmbi", result, immediate=sum(0x8000 >> i for i in range(16) if content[i])), None
            yield load_constant(result, content), None
        else:
            numbers = {"il": (word + 0x8000) % 0x10000 - 0x8000, "ila": word & 0x3FFFF}
            numbers |= {"ilh": word & 0xFFFF, "ilhu": word >> 16 & 0xFFFF}
            yield from ((make(mnemonic, result, immediate=n), None) for mnemonic, n in numbers.items())
    elif pipe == ODD:
        pattern = bytes(
            SHUFFLE_CONSTANTS.get(byte, 0) if isinstance(byte, int) else 16 * roots.index(byte[0]) + byte[1]
            for byte in form
        )
        yield make("shufb", result, roots[0], roots[-1], _PLACEHOLDER), pattern
    else:
        yield from ((make(mnemonic, result, roots[0], immediate=n), None) for mnemonic, n in _EVEN_SHAPES)
        mask = bytes(0xFF * (byte == (roots[-1], index)) for index, byte in enumerate(form))
        yield make("and", result, roots[0], _PLACEHOLDER), mask
        yield make("selb", result, roots[0], roots[-1], _PLACEHOLDER), mask
