"""Checks a function whose blocks were changed, by unrolling or by selects, against its source.

Both run on symbols from each cut, as in `function.py`, but here they need not make the same tests. Where
either meets a test that the facts so far do not decide, the case is split and both run again. A new loop says
how many of the source's iterations it covers and what it assumes; both claims are checked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from spulab.isa.instruction_set import Flow
from spulab.isa.traits import branch_test
from spulab.scheduler.check.claims import Claims, Counterpart, Cut, Item, Place, Places, WrongSchedule
from spulab.scheduler.check.facts import Facts, Undecided
from spulab.scheduler.check.function import Code, Run, compare_effects, cut_at, transfer_of
from spulab.scheduler.check.terms import World
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import Op

_MOST_CASES = 1024
_MOST_TESTS = 256


def check_restructured(
    source: Sequence[Item], result: Sequence[Item], counterparts: Mapping[int, Counterpart], claims: Claims
) -> None:
    """`claims` are about the source, and the result uses the source's names for registers."""
    before, after = Code(source), Code(result)
    for label in (None, *sorted(claims.entries)):
        old, new = (
            cut_at(code, 0 if label is None else code.labels.get(label, len(code.items)))
            for code in (before, after)
        )
        if (
            new is None
            or new not in counterparts
            or counterparts[new].block != old
            or counterparts[new].assumes
        ):
            raise WrongSchedule(f"{label or 'the start'} does not lead to its block")
    for block in counterparts:
        cases: list[Facts] = [Facts()]
        for _ in range(_MOST_CASES):
            if not cases:
                break
            facts = cases.pop()
            known = facts.count
            try:
                _Case(before, after, counterparts, claims, facts).check(block)
            except Undecided as test:
                cases += facts.split(test)
            except WrongSchedule:
                # A select may have run before its test was seen to follow from the facts.
                if facts.count == known:
                    raise
                cases.append(facts)
        if cases:
            raise WrongSchedule(f"block {block} has too many cases")


class _Case:
    def __init__(
        self, before: Code, after: Code, counterparts: Mapping[int, Counterpart], claims: Claims, facts: Facts
    ) -> None:
        self.before, self.after, self.counterparts, self.claims = before, after, counterparts, claims
        self.facts = facts

    def check(self, block: int) -> None:
        own = self.counterparts[block]
        source = Run(
            self.before, self.before.cuts[own.block] + 1, True, World(self.facts), {}, own.block, self.claims
        )
        held: dict[Place, int] = {name: source.read(name) for name in self.claims.at_cut[own.block].values()}
        result = Run(
            self.after, self.after.cuts[block] + 1, False, source.world.fork(), {**held}, block, self.claims
        )
        if own.assumes:
            self.facts.assume_not_zero(self._assumption(result, own))
        end = self._follow(result, None)
        if not isinstance(end, Cut):
            self._check_way_out(source, self._follow(source, Cut(-1)), result, end)
            return
        following = self.counterparts[end.block]
        if not own.covers and (following.block != own.block or not following.covers):
            raise WrongSchedule(f"block {block} makes no progress")
        for _ in range(own.covers - 1):
            self._must_reach(source, own.block)
        if own.covers:
            self._must_reach(source, following.block)
        self._compare(source, result, self.claims.at_cut[following.block])
        if following.assumes and self.facts.is_zero(self._assumption(result, following), 32):
            raise WrongSchedule(f"what block {end.block} assumes does not hold")

    def _assumption(self, run: Run, counterpart: Counterpart) -> int:
        trial = Run(
            Code(counterpart.assumes), 0, False, run.world.fork(), dict(run.held), run.block, self.claims
        )
        trial.advance()
        return trial.read(counterpart.assumes[-1].result or 0)

    def _must_reach(self, source: Run, block: int) -> None:
        if self._follow(source, Cut(block)) != Cut(block):
            raise WrongSchedule(f"the source does not come to block {block} there")

    def _follow(self, run: Run, until: Cut | None) -> Item | None:
        """Through the tests, to a way out or to `until`; without that, to any cut that has a counterpart."""
        for _ in range(_MOST_TESTS):
            item = run.advance(until=until, marks=until is None)
            if isinstance(item, Cut) and until is None and item.block not in self.counterparts:
                continue
            if not isinstance(item, Op) or item.definition.flow is not Flow.CONDITIONAL:
                return item
            zero = self.facts.is_zero(run.read(item.sources[0]), branch_test(item.definition).bits)
            position = run.next_position(item, zero)
            if position is None:
                return item
            run.position = position
        raise WrongSchedule("the code makes too many tests between two cuts")

    def _check_way_out(self, source: Run, old: Item | None, result: Run, new: Item | None) -> None:
        needed = self.claims.needed_outside[source.block]
        if isinstance(old, Op) and isinstance(new, Op):
            same_operands = list(map(source.read, old.sources)) == list(map(result.read, new.sources))
            theirs, ours = transfer_of(source, old), transfer_of(result, new)
            if isinstance(ours[-1], int):
                ours = (*ours[:-1], self._source_block(ours[-1]))
            if not same_operands or theirs != ours:
                raise WrongSchedule(f"'{spell(new)}' is not the source's '{spell(old)}'")
            needed = {place: name for place, name in needed.items() if name != old.result}
            if old.definition.flow in (Flow.CALL, Flow.STOP):
                following = cut_at(self.before, source.position)
                if following != self._source_block(cut_at(self.after, result.position)):
                    raise WrongSchedule(f"'{spell(new)}' comes back to the wrong block")
                if old.definition.flow is Flow.STOP and following is not None:
                    self._compare(source, result, self.claims.at_cut[following])
        elif old is not new:
            raise WrongSchedule("only one of the two leaves the function")
        self._compare(source, result, needed)

    def _source_block(self, block: int | None) -> int | None:
        if block is None:
            return None
        if block not in self.counterparts or self.counterparts[block].assumes:
            raise WrongSchedule(f"block {block} cannot be entered from outside")
        return self.counterparts[block].block

    def _compare(self, source: Run, result: Run, places: Places) -> None:
        compare_effects(source, result)
        for name in places.values():
            if source.read(name) != result.read(name):
                raise WrongSchedule(f"${name} has the wrong value after block {source.block}")
