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
    "held",
    "traced_instructions",
    "greeted",
    "resumable",
)


class Snapshot:
    """Made by `Spu.snapshot`. It can be restored any number of times."""

    def __init__(self, driver: Driver, buffers: Mapping[int, Placed], *, shared: bool = True) -> None:
        """With `shared` it also holds what the chip's SPUs have in common."""
        driver.settle()
        machine = driver.machine
        self._program, self._cpu = driver.program, driver.cpu
        self._registers, self._store = machine.save_registers(), machine.store.tobytes()
        self._synced, self._stack_top = (bytes(machine.synced), machine.synced_end), driver.stack.top
        self._fields = {name: getattr(driver, name) for name in _FIELDS}
        self._tally = driver.tally.copy()
        self._log = None if driver.log is None else tuple(driver.log)
        self._system = driver.system.snapshot()
        self._shared = driver.system.shared_snapshot() if shared else None
        self._buffers = buffers

    def _restore(self, driver: Driver) -> Mapping[int, Placed]:
        if driver.program is not self._program or driver.cpu != self._cpu:
            raise SpuError("the snapshot is of a machine with another program or processor")
        machine = driver.machine
        machine.restore_registers(self._registers)
        machine.write(0, self._store)
        (machine.synced[:], machine.synced_end), driver.stack.top = self._synced, self._stack_top
        for name, value in self._fields.items():
            setattr(driver, name, value)
        driver.tally = self._tally.copy()
        driver.log = None if self._log is None else list(self._log)
        driver.system.restore(self._system)
        if self._shared is not None:
            driver.system.restore_shared(self._shared)
        driver.checkpoint, driver.must_interpret = None, False
        driver.follow_watches()
        return self._buffers
