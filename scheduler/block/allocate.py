"""Register allocation for a block whose instructions are already in order.

One walk along the instructions. When registers run out, the value whose next use is furthest away leaves
its register (Belady's rule): it is stored, unless a maker can make it again, and comes back some cycles
before it is needed. A free register is reused as late as possible, which leaves the next pass room to move.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spulab.isa.abi import STACK_POINTER
from spulab.scheduler.ir.operations import SPILLS, Block, Op, is_tied, make, move

_RELOAD_AHEAD = 12
"""Cycles: a load's latency, and as much again to find an idle slot in."""
_SLOT_REST = 100
"""Instructions before a spill slot is used again, so that the two uses do not constrain each other."""


class OutOfRegisters(Exception):
    """This order needs more registers, or more room for spills, than the block has."""


class Allocation(NamedTuple):
    ops: list[Op]
    """The block's machine code, from its prologue to its branch."""
    spill_bytes: int


def allocate(block: Block, ops: Sequence[Op], times: Sequence[int], move_pipe: int) -> Allocation:
    """`ops` are the block's, in any valid order, and `times` their cycles."""
    return _Allocator(block, ops, times, move_pipe).run()


class _Allocator:
    def __init__(self, block: Block, ops: Sequence[Op], times: Sequence[int], move_pipe: int) -> None:
        self.block, self.ops, self.times, self.move_pipe = block, ops, times, move_pipe
        self.end = len(ops)
        self.now = 0
        self.code = list(block.prologue)
        # Each value's remaining uses, the next one last.
        self.uses: defaultdict[int, list[int]] = defaultdict(list)
        for value in block.kept:
            self.uses[value].append(self.end)
        for position in reversed(range(self.end)):
            for value in set(ops[position].sources):
                self.uses[value].append(position)
        self.holder: dict[int, int] = {}
        self.register: dict[int, int] = {}
        for register, value in sorted(
            block.entry.items(), key=lambda pair: block.exit.get(pair[0]) != pair[1]
        ):
            if block.exit.get(register) == value or (self.uses[value] and value not in self.register):
                self.holder[register] = value
                self.register.setdefault(value, register)
        # Oldest first.
        self.free = dict.fromkeys(sorted(block.registers - self.holder.keys()))
        self.slot: dict[int, int] = {}
        self.resting_slots: deque[tuple[int, int]] = deque()
        self.slots_used = 0
        self._plan()

    def _plan(self) -> None:
        """Works out where values should end, and from when each exit register should be left alone."""
        self.wanted = {value: register for register, value in sorted(self.block.exit.items(), reverse=True)}
        self.death = {value: uses[0] for value, uses in self.uses.items() if uses}
        self.claimed_from: dict[int, int] = {}
        for position in reversed(range(self.end)):
            op = self.ops[position]
            if op.result in self.wanted:
                self.claimed_from[self.wanted[op.result]] = position
            if op.result is not None and is_tied(op) and self.death[op.sources[0]] == position:
                self.death[op.sources[0]] = self.death.get(op.result, position)
                if op.result in self.wanted:
                    self.wanted[op.sources[0]] = self.wanted[op.result]
        # The others are restored at the end, one a cycle, so they must come free one after another.
        restored = [register for register in sorted(self.block.exit) if register not in self.claimed_from]
        for turn, register in enumerate(restored):
            self.claimed_from[register] = self.end - 2 * (_RELOAD_AHEAD + turn)

    def run(self) -> Allocation:
        fetched = 0
        for position, op in enumerate(self.ops):
            self.now = position
            for value in op.sources:
                if value not in self.register:
                    self._reload(value, self._take(value, op.sources))
            while fetched < self.end and self.times[fetched] <= self.times[self.now] + _RELOAD_AHEAD:
                self._prefetch(fetched)
                fetched += 1
            self._assign(op)
        self.now = self.end
        branch = self._leave()
        return Allocation([*self.code, *self.block.epilogue, *filter(None, [branch])], 16 * self.slots_used)

    def _prefetch(self, position: int) -> None:
        for value in self.ops[position].sources:
            if value not in self.register and self.uses[value] and self._is_stored(value):
                if not self.free and not self._evict((), used_after=position):
                    return
                self._reload(value, self._take(value, ()))

    def _assign(self, op: Op) -> None:
        sources = [self.register[value] for value in op.sources]
        result = None
        if op.result is not None and is_tied(op):
            result = sources[0]
            overwritable = result in self.block.registers or self.wanted.get(op.result) == result
            if len(self.uses[op.sources[0]]) > 1 or not overwritable:
                result = self._take(op.result, op.sources)
                self.code.append(move(result, sources[0], self.move_pipe))
                sources[0] = result
        for value in set(op.sources):
            self.uses[value].pop()
        for value in dict.fromkeys(op.sources):
            if not self.uses[value]:
                self._release(value)
        if op.result is not None:
            result = self._take(op.result, ()) if result is None else result
            self._hold(result, op.result)
            if not self.uses[op.result]:
                self._release(op.result)
        self.code.append(op.renamed(result, tuple(sources)))

    def _take(self, value: int, in_use: Collection[int]) -> int:
        """A register for the value, emptied if need be."""
        wanted = self.wanted.get(value)
        if wanted is not None and wanted not in self.holder:
            return wanted
        if not self.free and not self._evict(in_use, used_after=-1):
            raise OutOfRegisters
        death = self.death.get(value, self.now)
        for register in self.free:
            if self.claimed_from.get(register, self.end) >= death:
                return register
        # One whose value has already been made elsewhere is in nobody's way until the end.
        late = (
            r for r in self.free if self.claimed_from[r] < self.now and self.block.exit[r] in self.register
        )
        return next(late, max(self.free, key=self.claimed_from.__getitem__))

    def _hold(self, register: int, value: int) -> None:
        self.free.pop(register, None)
        self.holder[register], self.register[value] = value, register

    def _vacate(self, value: int) -> None:
        register = self.register.pop(value)
        del self.holder[register]
        if register in self.block.registers:
            self.free[register] = None

    def _release(self, value: int) -> None:
        self._vacate(value)
        if value in self.slot:
            self.resting_slots.append((self.now, self.slot.pop(value)))

    def _is_stored(self, value: int) -> bool:
        return value in self.block.rematerialisable or value in self.slot

    def _evict(self, in_use: Collection[int], used_after: int) -> bool:
        can_store = bool(self.resting_slots) or self.slots_used < len(self.block.spill_area)
        victim, best = None, (-1, 0)
        for value, register in self.register.items():
            next_use, stored = self.uses[value][-1], self._is_stored(value)
            if next_use > used_after and (stored or can_store) and register in self.block.registers:
                # A value that needs no store costs half as much to evict.
                score = ((next_use - self.now) * (1 + stored), register)
                if score > best and value not in in_use:
                    victim, best = value, score
        if victim is None:
            return False
        if not self._is_stored(victim):
            self._spill(victim, self.register[victim])
        self._vacate(victim)
        return True

    def _spill(self, value: int, register: int) -> None:
        area_is_full = self.slots_used == len(self.block.spill_area)
        if self.resting_slots and (area_is_full or self.resting_slots[0][0] + _SLOT_REST < self.now):
            self.slot[value] = self.resting_slots.popleft()[1]
        elif area_is_full:
            raise OutOfRegisters
        else:
            self.slot[value] = self.block.spill_area[self.slots_used]
            self.slots_used += 1
        self.code.append(
            make("stqd", None, register, STACK_POINTER, immediate=self.slot[value], region=SPILLS)
        )

    def _reload(self, value: int, register: int) -> None:
        if maker := self.block.rematerialisable.get(value):
            self.code.append(maker.renamed(register, tuple(self.register[v] for v in maker.sources)))
        else:
            self.code.append(make("lqd", register, STACK_POINTER, immediate=self.slot[value], region=SPILLS))
        self._hold(register, value)

    def _leave(self) -> Op | None:
        """Puts every value where the exit wants it, and gives the branch its registers."""
        goal = dict(self.block.exit)
        branch = self.block.branch
        for value in branch.sources if branch else ():
            if value not in goal.values():
                spare = (r for r in (self.register.get(value), *self.free, *sorted(self.block.registers)))
                register = next((r for r in spare if r is not None and r not in goal), None)
                if register is None:
                    raise OutOfRegisters
                goal[register] = value
        self._shuffle_into(goal)
        place = {value: register for register, value in sorted(goal.items(), reverse=True)}
        return branch and branch.renamed(branch.result, tuple(place[value] for value in branch.sources))

    def _shuffle_into(self, goal: dict[int, int]) -> None:
        """A parallel move. A register is overwritten once its value is safe somewhere else."""
        holder = self.holder

        def copies(value: int | None) -> list[int]:
            return [register for register, held in holder.items() if held == value]

        pending = [register for register, value in sorted(goal.items()) if holder.get(register) != value]
        while pending:
            needed = {goal[register] for register in pending}
            register = next(
                (r for r in pending if holder.get(r) not in needed or copies(holder[r])[1:]), None
            )
            if register is None:
                register = pending[0]
                self._break_cycle(register, goal)
            pending.remove(register)
            if places := copies(goal[register]):
                pipe = len(pending) % 2 if self.block.mostly_moves else self.move_pipe
                self.code.append(move(register, places[0], pipe))
                holder[register] = goal[register]
            else:
                self._reload(goal[register], register)

    def _break_cycle(self, register: int, goal: dict[int, int]) -> None:
        value = self.holder[register]
        # Every value still wanted is in a register of the cycle, so any register outside the goal will do.
        spare = next((r for r in (*self.free, *sorted(self.block.registers)) if r not in goal), None)
        if spare is not None:
            self.code.append(move(spare, register, self.move_pipe))
            self._hold(spare, value)
        elif not self._is_stored(value):
            self._spill(value, register)
