"""The loop that runs a machine: it picks an engine for each block, counts cycles and keeps the limits."""

from __future__ import annotations

import weakref
from typing import Literal, NamedTuple

from spulab.isa.processor import Processor
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.isa.prototypes import Prototype
from spulab.simulator import watchdog
from spulab.simulator.code_map import CodeMap, Loaded
from spulab.simulator.hooks import Greeting, Hook, Hooks
from spulab.simulator.jit.engine import FastEngine
from spulab.simulator.machine import LONGEST_BLOCK, Machine
from spulab.simulator.reference.engine import Reference
from spulab.simulator.stack import Stack
from spulab.simulator.system import WATCH_LOADS, WATCH_STORES, Host, System
from spulab.simulator.system.seam import Topic
from spulab.simulator.timing.hazards import Exposure
from spulab.simulator.timing.step import Pipeline
from spulab.simulator.timing.tally import Tally
from spulab.simulator.timing.traversals import State, Traversal
from spulab.simulator.trace import LONGEST_TRACE
from spulab.support.errors import SpuError

RETURN_ADDRESS = LOCAL_STORE_SIZE - 16
"""What `$0` holds at the start of a run. It lies above the stack, where no program has code."""

Reason = Literal["return", "exit", "stop", "blocked", "breakpoint", "step", "hook"]

_WORK_BETWEEN_LOOKS = 20_000
"""In interpreted instructions, or their worth in translated code."""
_WORK_OF_AN_OUTSIDE_CALL = 40
_HOST_TAKES_OVER = ("return", "exit", "stop", "blocked")
_STORED_OVER = (
    "this instruction runs after a store changed it, with no sync between; a chip may run the old one"
)
_HOW_TO_GO_ON = ("note: set max_cycles (--max-cycles) to choose the limit",)


class Ending(NamedTuple):
    reason: Reason
    code: int | None = None
    message: str = ""


_RETURNED = Ending("return", None, "returned")


class Driver:
    def __init__(self, owner: object, program: Program, cpu: Processor, host: Host, engine: str) -> None:
        self.owner = weakref.ref(owner)
        """What hooks are given."""
        self.program = program
        self.cpu = cpu
        self.machine = Machine(self._warn, self._code_written)
        self.code = CodeMap(self.machine, cpu.instructions, self._dropped)
        self.stack = Stack(self.machine, program)
        self.hooks = Hooks()
        self.system = System(self.machine, host, cycles_per_tick=cpu.cycles_per_tick)
        self.reference = Reference(self)
        self.fast = None if engine == "reference" else FastEngine(self, eager=engine == "jit")
        self._return_address = RETURN_ADDRESS if program.end <= RETURN_ADDRESS else None
        self._empty = State.of(cpu, Pipeline(), Exposure())

        self.epoch = 0
        """The cycles of all earlier runs."""
        self.cycles = 0
        self.interpreted_blocks = 0
        self.resumable = False
        self.running = False
        self.stop_asked = False
        self.redirected = False
        """Whether a hook has moved `pc`."""
        self.must_interpret = False
        """Whether the fast engine has left the next block to the reference engine."""
        self.watching_memory = False
        self._watching_dma = False
        self.begin(program.entry or 0, traced=False)

    def begin(self, pc: int, *, traced: bool) -> None:
        """Starts a run, on an empty pipeline."""
        self.start = self.pc = self.at = pc
        self.prototype: Prototype | None = None
        self.machine.sync()
        self.state = self._empty
        self.epoch += self.cycles
        self.cycles = 0
        self.tally = Tally()
        self.log: list[Traversal] | None = [] if traced else None
        self.traced_instructions = 0
        self.greeted = Greeting.NOTHING
        self._outside_calls = 0
        self.must_interpret = False

    def count(self, traversal: Traversal) -> None:
        self.tally.add(traversal)
        self.cycles += traversal.cycles
        self.state = traversal.after
        self.note(traversal)

    def note(self, traversal: Traversal) -> None:
        """What traces and single steps need to know of each traversal, in order."""
        self.greeted = Greeting.NOTHING
        self.traced_instructions += len(traversal.instructions)
        if self.log is not None:
            self.log.append(traversal)

    def advance(self, max_cycles: int | None, steps: int | None) -> Ending:
        """Runs until there is a reason to hand back. The limits count from here."""
        self.running, self.stop_asked = True, False
        try:
            ending = self._advance(max_cycles, steps)
            if ending.reason in _HOST_TAKES_OVER:
                self.system.finish_transfers()
            else:
                self.system.catch_up(self.epoch + self.cycles)
            self.follow_watches()
            return ending
        finally:
            self.running = False
            self.settle()

    def settle(self) -> None:
        """Brings the tally up to date with what translated code has counted."""
        if self.fast:
            self.fast.settle()

    def _advance(self, max_cycles: int | None, steps: int | None) -> Ending:
        allowed = watchdog.DEFAULT_CYCLES if max_cycles is None else max_cycles
        limit = self.cycles + allowed
        last_step = None if steps is None else self.traced_instructions + steps
        one_by_one = steps is not None or self.log is not None
        dog = watchdog.Watchdog(timed=self.log is None) if max_cycles is None else None
        work = 0
        ending = None
        while True:
            if self.cycles > limit:
                cause = f"the run passed its limit of {allowed:,} cycles, perhaps in an endless loop"
                raise self.error(cause, self.pc, _HOW_TO_GO_ON)
            if ending is not None:
                return ending
            if self.pc == self._return_address:
                return _RETURNED
            if self.stop_asked:
                return self._paused("hook", "stopped by a hook")
            if last_step is not None and self.traced_instructions >= last_step:
                self.greeted = max(self.greeted, Greeting.BREAKPOINT)
                return self._paused("step", "stepped")
            if work > _WORK_BETWEEN_LOOKS:
                work = 0
                self._look_for_trouble(dog)

            self.redirected = False
            longest = self.hooks.free_run(self.pc) if self.hooks.on_code else LONGEST_BLOCK
            hooked = longest == 0
            if hooked and self.greeted is not Greeting.HOOKS:
                ending = self._greet()
                work += 1
                continue
            loaded = self._fetch(longest or 1)
            if last_step is not None and len(loaded.block) > last_step - self.traced_instructions:
                loaded, hooked = self._fetch(1), True

            if self.fast and not (hooked or loaded.block.alone or self.must_interpret):
                work += self.fast.run(loaded.block, limit - self.cycles, one_by_one)
                continue
            self.must_interpret = False
            work += len(loaded.block) + 1
            self.interpreted_blocks += 1
            if loaded.block.alone:
                self._outside_calls += 1
                work += _WORK_OF_AN_OUTSIDE_CALL
            pause = self.reference.run(loaded)
            if pause:
                place = self.program.describe(loaded.block.address)
                message = pause.message if pause.reason == "exit" else f"{pause.message} at {place}"
                ending = Ending(pause.reason, pause.code, message)

    def _fetch(self, longest: int) -> Loaded:
        loaded = self.code.at(self.pc, longest)
        if loaded is None:
            word = int.from_bytes(self.machine.read(self.pc, 4))
            raise self.error(f"undefined instruction {word:#010x}", self.pc)
        while self.code.stored_over:
            self.tally.note_once(self.code.stored_over.pop(), Topic.STORED_CODE, _STORED_OVER)
        return loaded

    def _greet(self) -> Ending | None:
        """Gives the next instruction's breakpoint its turn, or else its hooks."""
        if self.greeted is Greeting.NOTHING:
            self.greeted = Greeting.BREAKPOINT
            return self._paused("breakpoint", "breakpoint") if self.pc in self.hooks.breakpoints else None
        self.greeted = Greeting.HOOKS
        self.hooks.call(Hook.CODE, self.pc, 1, self.owner(), self.pc, 4)
        return None

    def _paused(self, reason: Reason, message: str) -> Ending:
        return Ending(reason, None, f"{message} at {self.program.describe(self.pc)}")

    def _look_for_trouble(self, dog: watchdog.Watchdog | None) -> None:
        if dog and (complaint := dog.complaint(self._fingerprint)):
            raise self.error(complaint, self.pc, _HOW_TO_GO_ON if complaint.startswith("still") else ())
        if self.log is not None and self.traced_instructions > LONGEST_TRACE:
            raise self.error(f"the trace passed its limit of {LONGEST_TRACE:,} instructions", self.pc)

    def _fingerprint(self) -> object:
        if self.hooks.kinds:
            return None  # A hook may be counting, or waiting for something.
        machine = self.machine
        state = machine.regs.tobytes(), machine.fpscr.tobytes(), machine.store.tobytes()
        return self.pc, self._outside_calls, state

    def error(self, cause: str, address: int, notes: tuple[str, ...] = ()) -> SpuError:
        line = self.program.lines.get(address)
        return SpuError(f"{cause}, at {self.program.describe(address)}", line and line.location, notes)

    def hooks_changed(self) -> None:
        self.hooks.changed(self.machine.flags)
        self.follow_watches()
        if self.hooks.on_code or self.running:
            self.code.clear()
        if self.fast:
            self.fast.unlink()

    def follow_watches(self) -> None:
        """Copies the quadwords that DMA is using into the local store's flags."""
        watching = self.system.watching
        if watching or self._watching_dma:
            self.machine.flags &= 0xFF ^ (WATCH_LOADS | WATCH_STORES)
            self.machine.flags |= self.system.watched
        self._watching_dma = watching
        kinds = self.hooks.kinds.value
        self.watching_memory = watching or bool(kinds & _MEMORY_HOOKS)
        if self.fast and (watching or kinds & _READ_HOOKS):
            self.fast.check_loads()

    def _warn(self, message: str, topic: Topic = Topic.HOST) -> None:
        self.tally.note(self.at, topic, message)

    def _code_written(self, start: int, end: int) -> None:
        self.code.written(start, end)

    def _dropped(self, loaded: Loaded) -> None:
        if self.fast:
            self.fast.forget(loaded.block.address)


_READ_HOOKS = Hook.MEM_READ.value
_MEMORY_HOOKS = (Hook.MEM_READ | Hook.MEM_WRITE).value
