"""The reference engine: runs one block, an instruction at a time, on NumPy."""

from __future__ import annotations

import enum
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from spulab.isa.floating import OPERATIONS
from spulab.isa.instruction_set import Flow, Instruction, Memory
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.blocks import Block
from spulab.simulator.code_map import Loaded
from spulab.simulator.hooks import Hook
from spulab.simulator.machine import HOLDS_CODE, HOOKED_LOADS, HOOKED_STORES
from spulab.simulator.reference.interpreter import Interpreter, Step
from spulab.simulator.system import WATCH_LOADS, WATCH_STORES, Pause, Reply
from spulab.simulator.timing.traversals import AS_HINTED, TAKEN, traversal
from spulab.support.errors import SpuError

if TYPE_CHECKING:
    from spulab.simulator.driver import Driver

_BIG_ENDIAN = struct.Struct(">4I")
_WORD_0 = 96
"""Where the preferred slot lies in a 128-bit integer."""


class _Kind(enum.Enum):
    LOAD = enum.auto()
    STORE = enum.auto()
    HINT = enum.auto()
    HALT = enum.auto()
    BRANCH = enum.auto()


class BoundStep(NamedTuple):
    run: Step
    kind: _Kind | None
    instruction: Instruction


class _Blocked(Exception):
    """Unwinds a channel instruction that cannot run yet, before it writes its register."""


def _kind(instruction: Instruction) -> _Kind | None:
    definition = instruction.definition
    if definition.memory is not Memory.NONE:
        return _Kind.LOAD if definition.memory is Memory.LOAD else _Kind.STORE
    if definition.flow.is_branch:
        return _Kind.BRANCH
    if definition.flow is Flow.HINT and definition.indirect:
        return _Kind.HINT
    return _Kind.HALT if definition.flow is Flow.HALT else None


class Reference:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._machine = driver.machine
        self._system = driver.system
        self._interpreter = Interpreter(self._machine.regs, self._machine.store, self._operation)
        self._reply = Reply()
        self._block: Block | None = None

    def cycles_into_block(self) -> int:
        """For a hook that runs amid a block: the cycles that are not counted yet."""
        done = 0 if self._block is None else (self._driver.at - self._block.address) // 4
        return traversal(self._block.prefix(done), self._driver.state).cycles if self._block and done else 0

    def run(self, loaded: Loaded) -> Pause | None:
        """Runs and counts a block. It is left early if it changes, or if a hook says so."""
        driver, block = self._driver, loaded.block
        if loaded.steps is None:
            loaded.steps = [
                BoundStep(driver.stack.watched(i, self._interpreter.bind(i)), _kind(i), i)
                for i in block.instructions
            ]
        driver.at = block.address
        self._block = block
        try:
            return self._run_alone(loaded.steps[0], block) if block.alone else self._run_row(loaded)
        finally:
            self._block = None

    def _run_row(self, loaded: Loaded) -> Pause | None:
        driver, block, flags = self._driver, loaded.block, self._machine.flags
        watching = driver.watching_memory
        done, target = 0, None
        hinted: list[int] = []
        try:
            for run, kind, instruction in loaded.steps or ():
                if kind is None:
                    run()
                elif kind is _Kind.LOAD or kind is _Kind.STORE:
                    if watching:
                        self._announce_access(instruction)
                        if driver.redirected:
                            break
                    address = run()
                    if address is not None and flags[address >> 4] & HOLDS_CODE:
                        driver.code.written(address, address + 16)
                    if loaded.stale or driver.stop_asked:
                        done += 1
                        break
                elif kind is _Kind.BRANCH:
                    target = run()
                elif kind is _Kind.HINT:
                    hinted.append(run() or 0)
                elif run():
                    raise driver.error(f"the program halted on '{instruction}'", instruction.address)
                done += 1
        finally:
            # Also after an error or Ctrl-C, so that the machine stands just before the instruction.
            if done:
                self._leave(block.prefix(done), target, hinted)
        return None

    def _leave(self, block: Block, target: int | None, hinted: Sequence[int] = (), wait: int = 0) -> None:
        """`hinted` are the targets of the block's hints through a register."""
        driver, targets = self._driver, self._machine.hint_targets
        following = block.end % LOCAL_STORE_SIZE if target is None else target
        way = 0 if target is None else TAKEN
        timed = traversal(block, driver.state, way, wait)
        for slot, address in zip(timed.target_slots, hinted, strict=False):
            targets[slot] = address
        if (hint := timed.hint) and following == (targets[hint.slot] if hint.target is None else hint.target):
            timed = traversal(block, driver.state, way | AS_HINTED, wait)
        driver.count(timed)
        if not driver.redirected:
            driver.pc = following

    def _announce_access(self, instruction: Instruction) -> None:
        driver, machine = self._driver, self._machine
        address = self._interpreter.bind_address(instruction)()
        store = instruction.definition.memory is Memory.STORE
        driver.at = instruction.address
        if machine.flags[address >> 4] & (HOOKED_STORES if store else HOOKED_LOADS):
            kind = Hook.MEM_WRITE if store else Hook.MEM_READ
            stored = machine.regs[instruction.values["rt"]].astype(">u4").tobytes()
            value = int.from_bytes(stored if store else machine.read(address, 16))
            driver.pc = instruction.address
            driver.hooks.call(kind, address, 16, driver.owner(), kind, address, 16, value)
        if self._system.watched[address >> 4] & (WATCH_STORES if store else WATCH_LOADS):
            self._system.touch(address, driver.epoch + driver.cycles + self.cycles_into_block(), store=store)
            driver.follow_watches()

    def _run_alone(self, step: BoundStep, block: Block) -> Pause | None:
        driver, definition = self._driver, block.last
        self._reply = Reply()
        try:
            if definition.powerxcell_only and not driver.cpu.double_compares:
                raise SpuError(f"'{definition.mnemonic}' exists only on the powerxcell8i")
            target = step.run()
            if definition.flow is Flow.SYNC:
                self._machine.sync()
            if target is not None and definition.interrupts:
                self._system.enable_interrupts()
        except _Blocked:
            return self._reply.pause
        except SpuError as error:
            if error.location:
                raise
            raise driver.error(error.cause, block.address, error.notes) from None
        finally:
            driver.follow_watches()
        self._leave(block, target, wait=self._reply.wait)
        if self._reply.resume_at is not None:
            driver.pc = self._reply.resume_at
        return self._reply.pause

    def _now(self) -> int:
        """The cycle, over the machine's life, in which the current lone instruction is ready to issue."""
        assert self._block is not None
        driver = self._driver
        return driver.epoch + driver.cycles + traversal(self._block, driver.state).cycles - 1

    def _answer(self, reply: Reply) -> int:
        self._reply = reply
        if reply.pause and reply.pause.reason == "blocked":
            raise _Blocked
        return reply.value << _WORD_0

    def _stop(self, code: int) -> None:
        driver = self._driver
        if not driver.hooks.call(Hook.STOP, driver.at, 4, driver.owner(), code):
            self._answer(self._system.stop(code, driver.at, self._now()))

    def _operation(self, name: str) -> Callable[..., Any]:
        system = self._system
        operations: dict[str, Callable[..., Any]] = {
            "rdch": lambda channel: self._answer(system.read_channel(channel, self._now())),
            "rchcnt": lambda channel: self._answer(system.channel_count(channel, self._now())),
            "wrch": lambda channel, value: self._answer(
                system.write_channel(channel, value >> _WORD_0, self._now())
            ),
            "stop": self._stop,
            "event_pending": lambda: system.event_pending(self._now()) << _WORD_0,
            "srr0": lambda: system.interrupt_return_address << _WORD_0,
        }
        return operations.get(name) or self._floating(name)

    def _floating(self, name: str) -> Callable[..., Any]:
        compute, fpscr = OPERATIONS[name], self._machine.fpscr

        def operation(*arguments: int) -> int:
            before = int.from_bytes(_BIG_ENDIAN.pack(*fpscr.tolist()))
            result, after = compute(before, *arguments)
            if after != before:
                fpscr[:] = _BIG_ENDIAN.unpack(after.to_bytes(16))
            return result

        return operation
