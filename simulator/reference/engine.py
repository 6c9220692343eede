"""The reference engine: runs one block, an instruction at a time, on NumPy."""

from __future__ import annotations

import enum
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from spulab.isa.floating import OPERATIONS
from spulab.isa.instruction_set import Flow, Instruction, Memory
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.blocks import Block, sets_dma_parameter
from spulab.simulator.code_map import Loaded
from spulab.simulator.hooks import Hook
from spulab.simulator.machine import HOLDS_CODE, HOOKED_LOADS, HOOKED_STORES, STOPS_LOADS
from spulab.simulator.reference.interpreter import Interpreter, Step
from spulab.simulator.system import WATCH_LOADS, WATCH_STORES, Pause, Reply
from spulab.simulator.system.channels import DMA_PARAMETERS, Interrupted
from spulab.simulator.timing.traversals import AS_HINTED, TAKEN, traversal
from spulab.support.errors import SpuError

if TYPE_CHECKING:
    from spulab.simulator.driver import Driver

_BIG_ENDIAN = struct.Struct(">4I")
_ANNOUNCED_STORES = WATCH_STORES | HOOKED_STORES
_NO_REPLY = Reply()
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


class _StartsABlock(Exception):
    """Ends a block before an access that has to wait for its turn."""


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
        self._cycle = 0
        """Over the machine's life, in which the current lone instruction is ready to issue."""

    def cycles_into_block(self) -> int:
        """For a hook that runs amid a block: the cycles that are not counted yet."""
        done = 0 if self._block is None else (self._driver.at - self._block.address) // 4
        if self._block is None or not done:
            return 0
        return traversal(self._block, self._driver.state).cycles_through[done - 1]

    def run(self, loaded: Loaded, count: int) -> Pause | None:
        """Runs and counts the start of a block. It is left early if it changes, or if a hook says so."""
        driver, block = self._driver, loaded.block
        if loaded.steps is None:
            loaded.steps = [BoundStep(self._bound(i), _kind(i), i) for i in block.instructions]
        steps = loaded.steps if count == len(loaded.steps) else loaded.steps[:count]
        if driver.values is not None:
            steps = [self._recording(step, driver.values) for step in steps]
        driver.at = block.address
        self._block = block
        try:
            return self._run_alone(steps[0], block) if block.alone else self._run_row(loaded, steps)
        finally:
            self._block = None

    def _bound(self, instruction: Instruction) -> Step:
        if not sets_dma_parameter(instruction):
            return self._driver.stack.watched(instruction, self._interpreter.bind(instruction))
        parameters, words = self._machine.dma_parameters, self._machine.register_bytes.cast("I")
        index, source = DMA_PARAMETERS.index(instruction.values["channel"]), 4 * instruction.values["rt"]
        return lambda: parameters.__setitem__(index, words[source])

    def _recording(self, step: BoundStep, values: bytearray) -> BoundStep:
        at = 16 * (step.instruction.write or 0)
        written = self._machine.register_bytes[at : at + 16]

        def run() -> int | None:
            outcome = step.run()  # One that has to wait, or fails, does not come back.
            values.extend(written)
            return outcome

        return BoundStep(run, step.kind, step.instruction)

    def _run_row(self, loaded: Loaded, steps: Sequence[BoundStep]) -> Pause | None:
        driver, block, flags = self._driver, loaded.block, self._machine.flags
        watching = driver.watching_memory
        done, target = 0, None
        hinted: list[int] = []
        try:
            for run, kind, instruction in steps:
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
                if watching and driver.checkpoint is None and driver.chip.is_shared:
                    break  # It has had its turn, and needs a new checkpoint.
        except _StartsABlock:
            pass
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
        if wait or driver.held:
            wait = driver.count_long_wait(block.address, wait)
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
        if not machine.flag_bytes[address >> 4] & (_ANNOUNCED_STORES if store else STOPS_LOADS):
            return
        driver.at = instruction.address
        cycle = self._take_turn(instruction)
        if machine.flags[address >> 4] & (HOOKED_STORES if store else HOOKED_LOADS):
            kind = Hook.MEM_WRITE if store else Hook.MEM_READ
            stored = machine.regs[instruction.values["rt"]].astype(">u4").tobytes()
            value = int.from_bytes(stored if store else machine.read(address, 16))
            driver.pc = instruction.address
            driver.hooks.call(kind, address, 16, driver.owner(), kind, address, 16, value)
        if machine.flags[address >> 4] & (WATCH_STORES if store else WATCH_LOADS):
            self._system.touch(address, cycle, store=store)

    def _take_turn(self, instruction: Instruction) -> int:
        """Gives its cycle. In a `Cell` it starts a block, so that the SPU cannot be taken back past it."""
        assert self._block is not None
        driver, done = self._driver, (instruction.address - self._block.address) // 4
        if done and driver.chip.is_shared:
            raise _StartsABlock
        cycles = traversal(self._block, driver.state).cycles_through[done]
        return driver.take_turn(driver.now + driver.held + cycles - 1)

    def _run_alone(self, step: BoundStep, block: Block) -> Pause | None:
        driver, definition = self._driver, block.last
        ready = driver.now + driver.held + traversal(block, driver.state).cycles - 1
        self._cycle, self._reply = driver.take_turn(ready), _NO_REPLY
        try:
            if definition.powerxcell_only and not driver.cpu.double_compares:
                raise SpuError(f"'{definition.mnemonic}' exists only on the powerxcell8i")
            target = step.run()
        except _Blocked:
            return self._reply.pause
        except Interrupted as interrupt:
            driver.interrupt(interrupt.cycle - ready)
            return None
        except SpuError as error:
            if error.location:
                raise
            raise driver.error(error.cause, block.address, error.notes) from None
        if definition.flow is Flow.SYNC:
            self._machine.sync()
        if target is not None and definition.interrupts is not None:
            self._system.channels.state.interrupts_on = definition.interrupts
        driver.follow_watches()
        reply = self._reply
        wait = (reply.cycle or self._cycle) - ready
        if wait and "channel" in step.instruction.values:
            self._system.count_wait(step.instruction.values["channel"], wait)
        self._leave(block, target, wait=wait)
        if reply.resume_at is not None:
            driver.pc = reply.resume_at
        return reply.pause

    def _answer(self, reply: Reply) -> int:
        self._reply = reply
        if reply.pause and reply.pause.reason == "blocked":
            raise _Blocked
        return reply.value << _WORD_0

    def _stop(self, code: int) -> None:
        driver = self._driver
        if not driver.hooks.call(Hook.STOP, driver.at, 4, driver.owner(), code):
            self._answer(self._system.stop(code, driver.at, self._cycle))

    def _operation(self, name: str) -> Callable[..., Any]:
        system, channels, driver = self._system, self._system.channels, self._driver
        operations: dict[str, Callable[..., Any]] = {
            "rdch": lambda channel: self._answer(channels.read(channel, self._cycle)),
            "rchcnt": lambda channel: self._answer(channels.count(channel, self._cycle, driver.at)),
            "wrch": lambda channel, value: self._answer(
                system.write_channel(channel, value >> _WORD_0, self._cycle, driver.at)
            ),
            "stop": self._stop,
            "event_pending": lambda: system.event_pending(self._cycle) << _WORD_0,
            "srr0": lambda: channels.state.return_address << _WORD_0,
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
