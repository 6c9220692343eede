"""What gdb cannot show: why the last instruction stalled, the hint in force, and the DMA in flight."""

from __future__ import annotations

from collections.abc import Iterator

from spulab.debug.excerpt import Excerpt
from spulab.simulator.spu import Spu
from spulab.simulator.timing.step import Stall
from spulab.support.errors import counted

_CAUSES = {
    Stall.MISPREDICT: "a mispredicted branch",
    Stall.HINT: "a hint to fetch its target",
    Stall.DOUBLE: "double precision",
    Stall.FP7: "the FP7 unit",
    Stall.CHANNEL: "a channel",
    Stall.FETCH: "instruction fetch",
}


def last_stall(recent: Excerpt) -> str:
    if not recent:
        return "No instruction has run."
    *earlier, last = recent
    issued = f"'{last.instruction}' issued in cycle {last.cycle:,}"
    if not last.stall_cycles or last.cause is None:
        return f"{issued}, with no stall."
    if last.cause is Stall.OPERAND:
        writers = [each.instruction for each in earlier if each.instruction.write == last.register]
        cause = f"${last.register}" + (f" from '{writers[-1]}'" if writers else "")
    else:
        misses = [traversal.miss for traversal in recent.traversals[-2:-1] if traversal.miss]
        cause = _CAUSES[last.cause] + (f" ({misses[0]})" if misses and last.cause is Stall.MISPREDICT else "")
    return f"{issued}, after it waited {counted(last.stall_cycles, 'cycle')} for {cause}."


def hints(spu: Spu) -> Iterator[str]:
    queue = spu._driver.state.pipeline.hints.queue
    in_force = next((hint for hint in reversed(queue) if not hint.short_by), None)
    if in_force is None:
        yield "No hint is in force."
    for hint in queue:
        target = spu._machine.hint_targets[hint.slot] if hint.target is None else hint.target
        what = (
            f"the branch at {spu.program.describe(hint.branch or 0)} goes to {spu.program.describe(target)}"
        )
        if hint is in_force:
            yield f"The hint in force: {what}."
        elif hint.short_by:
            yield f"A hint that counts after {hint.short_by} more instructions: {what}."


def transfers(spu: Spu, cycle: int) -> Iterator[str]:
    system = spu._driver.system
    buffers = {buffer.command: buffer for buffer in system.races.buffers.values()}
    commands = sorted({*system.channels.mfc.state.queue, *buffers}, key=lambda command: command.serial)
    for command in commands:
        if command.finish_at is None:
            state = "stalled" if command.stall_at is not None and command.stall_at <= cycle else "in flight"
        elif command.finish_at > cycle:
            state = f"in flight until cycle {command.finish_at:,}"
        elif command in buffers:
            state = "done, but not awaited"
        else:
            continue
        buffer = buffers.get(command)
        local = f" of {buffer.end - buffer.start:,} bytes at {buffer.start:#x}" if buffer else ""
        effective = (
            "" if command.opcode.is_list else f", effective address {command.high << 32 | command.low:#x}"
        )
        yield f"DMA: {command.opcode.name}{local}{effective}, tag {command.tag}: {state}."
