"""What the walk saw of the quadwords that formulas speak of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spulab.isa.contract import Contract
from spulab.isa.formulas import Digit, Source
from spulab.prover.symbolic.forms import Form, linear_sum
from spulab.prover.symbolic.quadwords import Bytes
from spulab.prover.symbolic.reading import Reader

Rows = Mapping[Source, Bytes]


class Sighting(NamedTuple):
    """At the end of the function, or of an iteration that stands for all of a loop's or for itself."""

    loop: int | None
    rows: Rows


class SeenCall(NamedTuple):
    """A call that is made exactly once. The rows go by the callee's names."""

    callee: Contract
    rows: Rows


def value_of(digits: Sequence[Digit], rows: Rows, reader: Reader) -> Form:
    parts = []
    for source, offset, size, signed, shift in digits:
        row = tuple(source) if isinstance(source, bytes) else rows[source]
        parts.append((reader.integer(row[offset : offset + size], signed, checked=False), 1 << shift))
    return linear_sum(parts)
