"""The atoms that a form is computed from."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from spulab.prover.symbolic.forms import Atom, Form

CONE_SIZES = (40, 160, 640, 2560)
"""z3 is shown ever more atoms, until it has seen enough."""


class NotShown(Exception):
    """Why a statement is not proved."""


def operands(atom: Atom) -> Sequence[Form]:
    if atom.division:
        return (atom.division.dividend,)
    return atom.factors or (atom.operation.operands if atom.operation else ())


def atoms_of(forms: Iterable[Form]) -> list[Atom]:
    return [atom for form in forms for atom in form.terms]


def in_order(roots: Iterable[Atom], parts: Callable[[Atom], Iterable[Atom]]) -> list[Atom]:
    """Each after its parts. Chains of carries are too long for recursion."""
    order: list[Atom] = []
    seen: set[Atom] = set()
    stack: list[tuple[Atom | None, Iterator[Atom]]] = [(None, iter(roots))]
    while stack:
        atom, waiting = stack[-1]
        for part in waiting:
            if part not in seen:
                seen.add(part)
                stack.append((part, iter(parts(part))))
                break
        else:
            stack.pop()
            if atom:
                order.append(atom)
    return order


def nearest(forms: Iterable[Form], count: int, given: Container[Atom]) -> list[Atom]:
    """Up to so many atoms, breadth first. Products are left out: of those only the bounds are used, as of
    `given`."""
    found = list(dict.fromkeys(atom for atom in atoms_of(forms) if not atom.factors and atom not in given))
    seen = set(found)
    for atom in found:
        if len(found) >= count:
            break
        for part in atoms_of(operands(atom)):
            if part not in seen and not part.factors and part not in given:
                seen.add(part)
                found.append(part)
    return found


def growing_cones(forms: Sequence[Form], given: Container[Atom] = ()) -> Iterator[list[Atom]]:
    for count in CONE_SIZES:
        cone = nearest(forms, count, given)
        yield cone
        if len(cone) < count:
            return
