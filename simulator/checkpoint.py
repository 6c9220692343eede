"""Where an SPU of a `Cell` stood when it last had the turn.

From there it runs ahead of the others, touching nothing but its own registers and local store. If
another then
reaches it in a cycle that it has passed, it goes back here and runs up to that cycle again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from spulab.isa.program import LOCAL_STORE_SIZE

if TYPE_CHECKING:
    from spulab.simulator.driver import Driver

_FIELDS = ("pc", "state", "cycles", "held", "traced_instructions", "greeted")


class Checkpoint:
    def __init__(self, driver: Driver) -> None:
        driver.settle()
        machine = driver.machine
        if machine.saved is None:
            machine.saved = bytearray(LOCAL_STORE_SIZE)
        memoryview(machine.saved)[:] = machine.bytes
        self._registers = machine.save_registers()
        self._fields = [getattr(driver, name) for name in _FIELDS]
        self._tally = driver.tally.copy()
        self._lengths = len(driver.log or ()), len(driver.values or ())
        self._ready = driver.chip.state.ready[driver.number]

    def restore(self, driver: Driver) -> None:
        driver.settle()
        machine = driver.machine
        assert machine.saved is not None
        machine.bytes[:] = machine.saved
        driver.code.written(0, LOCAL_STORE_SIZE)
        machine.restore_registers(self._registers)
        for name, value in zip(_FIELDS, self._fields, strict=True):
            setattr(driver, name, value)
        notes, driver.tally = driver.tally.notes, self._tally.copy()
        driver.tally.notes, driver.must_interpret = notes, False
        for record, length in zip((driver.log, driver.values), self._lengths, strict=True):
            if record is not None:
                del record[length:]
        driver.chip.state.ready[driver.number] = self._ready
