"""A machine's whole state, put aside to go back to."""

from __future__ import annotations

from collections.abc import Mapping

from spulab.simulator.arguments import Placed
from spulab.simulator.driver import Driver
from spulab.support.errors import SpuError

_FIELDS = (
    "start",
    "prototype",
    "pc",
    "state",
    "epoch",
    "cycles",
    "traced_instructions",
    "greeted",
    "resumable",
)


class Snapshot:
    """Made by `Spu.snapshot`. It can be restored any number of times."""

    def __init__(self, driver: Driver, buffers: Mapping[int, Placed]) -> None:
        driver.settle()
        machine = driver.machine
        self._program, self._cpu = driver.program, driver.cpu
        self._regs, self._fpscr, self._store = (
            machine.regs.copy(),
            machine.fpscr.copy(),
            machine.store.tobytes(),
        )
        self._synced, self._hint_targets = bytes(machine.synced), machine.hint_targets.tobytes()
        self._stack = driver.stack.snapshot()
        self._fields = {name: getattr(driver, name) for name in _FIELDS}
        self._tally = driver.tally.copy()
        self._log = None if driver.log is None else tuple(driver.log)
        self._system = driver.system.snapshot()
        self._buffers = buffers

    def _restore(self, driver: Driver) -> Mapping[int, Placed]:
        if driver.program is not self._program or driver.cpu != self._cpu:
            raise SpuError("the snapshot is of a machine with another program or processor")
        machine = driver.machine
        machine.regs[:], machine.fpscr[:] = self._regs, self._fpscr
        machine.write(0, self._store)
        machine.synced[:], machine.hint_targets[:] = self._synced, memoryview(self._hint_targets).cast("q")
        driver.stack.restore(self._stack)
        for name, value in self._fields.items():
            setattr(driver, name, value)
        driver.tally = self._tally.copy()
        driver.log = None if self._log is None else list(self._log)
        driver.system.restore(self._system)
        driver.follow_watches()
        return self._buffers
