"""Who called the current function, by the link register and the ABI's chain of frames."""

from __future__ import annotations

import os
from typing import NamedTuple

from spulab.isa.abi import LINK, LINK_SLOT, STACK_POINTER
from spulab.isa.instruction_set import Flow, InstructionSet
from spulab.isa.linking.elf.debug_lines import is_system_file
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.simulator.machine import Machine
from spulab.support.errors import Location, SpuError

_MOST_SHOWN = 12
_ASSEMBLY = (".s", ".S", ".sx", "")


class Frame(NamedTuple):
    address: int
    """Of the next instruction, or in a caller of its call."""
    function: str | None
    location: Location | None

    @property
    def is_the_users(self) -> bool:
        return self.location is not None and not is_system_file(self.location.file)


def frames(program: Program, known: InstructionSet, machine: Machine, pc: int) -> list[Frame]:
    """The innermost first. A tail call leaves no frame."""

    def frame_at(address: int) -> Frame:
        line = program.lines.get(address)
        return Frame(address, program.function_at(address), line.location if line else None)

    def call_before(link: int) -> Frame | None:
        if link % 4 or not 0 < link <= program.end:
            return None
        call = known.decode(_word(machine, link - 4))
        return frame_at(link - 4) if call and call.definition.flow is Flow.CALL else None

    saved, pointer = [], machine.register(STACK_POINTER)[0]
    while pointer < (pointer := _word(machine, pointer)) < LOCAL_STORE_SIZE:
        saved.append(call_before(_word(machine, pointer + LINK_SLOT)))
    callers = [caller for caller in saved if caller]
    here, linked = frame_at(pc), call_before(machine.register(LINK)[0])
    # After a call of its own, `$0` leads into this function and says nothing.
    if linked and linked.function != here.function:
        is_also_saved = saved and saved[0] and saved[0].function == linked.function
        callers = [linked, *callers[1:]] if is_also_saved else [linked, *callers]
    return [here, *callers]


def with_backtrace(
    error: SpuError, program: Program, known: InstructionSet, machine: Machine, pc: int
) -> SpuError:
    """An error in compiled code is placed at the user's own line, and its callers follow."""
    found = frames(program, known, machine, pc)
    own = [frame for frame in found if frame.is_the_users]
    places = [frame.location for frame in own if frame.location]
    if all(os.path.splitext(place.file)[1] in _ASSEMBLY for place in places):
        return error
    notes = [f"{frame.location}: note: called from {frame.function}" for frame in own[1:_MOST_SHOWN]]
    if len(own) > _MOST_SHOWN:
        notes.append(f"note: and from {len(own) - _MOST_SHOWN:,} more")
    return SpuError(error.cause, places[0], (*notes, *error.notes))


def _word(machine: Machine, address: int) -> int:
    return int.from_bytes(machine.read(address, 4))
