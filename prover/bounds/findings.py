"""What a function's proof has noted on its way, and the verdict on it.

Lost bits are no fault in themselves: a lane may hold garbage, and a sum's carry may be taken elsewhere. So
a loss is written on the atom that stands for what was left, and is reported only if something that can be
seen from outside depends on that atom, and nothing that can be seen depends on the carry.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import NamedTuple

from spulab.prover.report import Property
from spulab.prover.symbolic.forms import Atom, Division, Form


class Finding(NamedTuple):
    address: int
    property: Property
    cause: str
    related: int | None = None
    """Another instruction that the message should point to."""


class Loss(NamedTuple):
    finding: Finding
    harmless_with: Division | None
    """Nothing is lost if the quotient of this division is used."""


class _Observation(NamedTuple):
    atoms: list[Atom]
    address: int
    must_be_public: str


class Unprovable(Exception):
    """The code does something after which the proof cannot go on."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Findings:
    def __init__(self, marked: Container[int]) -> None:
        self._marked = marked
        self._notes: list[Finding | _Observation] = []

    def checkpoint(self) -> int:
        return len(self._notes)

    def forget_since(self, checkpoint: int) -> None:
        del self._notes[checkpoint:]

    def fail(self, address: int, cause: str, related: int | None = None) -> None:
        self._notes.append(Finding(address, "bounds", cause, related))

    def observe(self, address: int, forms: Iterable[Form], must_be_public: str = "") -> None:
        """Notes values that leave the function or steer it. If they may not be secret, says what they are."""
        if atoms := [atom for form in forms for atom in form.terms]:
            self._notes.append(_Observation(atoms, address, must_be_public))

    def verdict(self) -> list[Finding]:
        observations = [note for note in self._notes if isinstance(note, _Observation)]
        visible = _closure(atom for observation in observations for atom in observation.atoms)
        # An instruction is named once, and lost bits explain a broken claim better than the reverse.
        found = [*self._losses(visible), *_leaks(observations)]
        found += [note for note in self._notes if isinstance(note, Finding)]
        first = {(finding.address, finding.property): finding for finding in reversed(found)}
        return sorted(first.values(), key=lambda finding: finding.address)

    def _losses(self, visible: dict[Atom, None]) -> Iterator[Finding]:
        losses = [
            loss
            for atom in visible
            for loss in atom.losses
            if loss.finding.address not in self._marked and loss.finding.related not in self._marked
        ]
        sizes = {loss.harmless_with.bits for loss in losses if loss.harmless_with}
        residues = _Residues()
        carried = {
            residues.key(division)
            for atom in visible
            if (division := atom.division) and atom is division.quotient and division.bits in sizes
        }
        for finding, division in losses:
            if division is None or residues.key(division) not in carried:
                yield finding


def _closure(roots: Iterable[Atom]) -> dict[Atom, None]:
    seen = dict.fromkeys(roots)
    pending = list(seen)
    while pending:
        for source in pending.pop().sources:
            if source not in seen:
                seen[source] = None
                pending.append(source)
    return seen


def _leaks(observations: list[_Observation]) -> Iterator[Finding]:
    guarded = [observation for observation in observations if observation.must_be_public]
    upstream = _closure(atom for observation in guarded for atom in observation.atoms)
    users = defaultdict(list)
    for atom in upstream:
        for source in atom.sources:
            users[source].append(atom)
    secrets = {atom: atom.secret for atom in upstream if atom.secret}
    pending = list(secrets)
    while pending:
        source = pending.pop()
        for user in users[source]:
            if user not in secrets:
                secrets[user] = secrets[source]
                pending.append(user)
    for atoms, address, what in guarded:
        if secret := next((secrets[atom] for atom in atoms if atom in secrets), None):
            yield Finding(address, "constant time", f"{what} depends on {secret}, which is secret")


class _Residues:
    """Names a dividend modulo its divisor, so that `x + y + z` and `(x + y) % m + z` are seen to be one."""

    def __init__(self) -> None:
        self._expanded: dict[Atom, Form] = {}

    def key(self, division: Division) -> Hashable:
        return self._expand(division.dividend, division.bits).key, division.bits

    def _expand(self, form: Form, bits: int) -> Form:
        terms: dict[Atom, int] = defaultdict(int)
        offset, size = form.offset, 1 << bits
        for atom, times in form.terms.items():
            division = atom.division
            if division is None or atom is not division.remainder or (times << division.bits) % size:
                terms[atom] += times
                continue
            if atom not in self._expanded:
                self._expanded[atom] = self._expand(division.dividend, division.bits)
            inner = self._expanded[atom]
            offset += times * inner.offset
            for part, weight in inner.terms.items():
                terms[part] += times * weight
        return Form({atom: times % size for atom, times in terms.items() if times % size}, offset % size)
