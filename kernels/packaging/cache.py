"""Scheduled routines, kept in the cache by the hash of the routine and of the code that schedules it."""

from __future__ import annotations

import io
import pickle
from typing import Any

from spulab.isa import contract
from spulab.isa.processor import Processor
from spulab.scheduler.generated.routine import Routine, ScheduledRoutine
from spulab.support import cache

_KIND = "routines"
_MAKERS = (
    "spulab.scheduler",
    "spulab.isa.contract",
    "spulab.isa.definition",
    "spulab.isa.instructions",
    "spulab.isa.operands",
    "spulab.simulator.timing.step",
    "spulab.simulator.timing.hazards",
)


class _PlainData(pickle.Unpickler):
    """Refuses whatever a scheduled routine is not made of, so that a cache entry can never run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (ScheduledRoutine.__module__, ScheduledRoutine.__name__):
            return ScheduledRoutine
        found = vars(contract).get(name)
        if isinstance(found, type) and found.__module__ == module == contract.__name__:
            return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a scheduled routine")


def scheduled_routine(routine: Routine, cpu: Processor, *, scheduled: bool) -> ScheduledRoutine:
    key = cache.digest(repr(routine), repr(cpu), str(scheduled), cache.source_digest(*_MAKERS))
    if (kept := _fetch(key)) is not None:
        return kept
    from spulab.scheduler.generated.driver import schedule_routine

    result = schedule_routine(routine, cpu=cpu, scheduled=scheduled)
    cache.store(_KIND, key, pickle.dumps(result))
    return result


def _fetch(key: str) -> ScheduledRoutine | None:
    try:
        kept = _PlainData(io.BytesIO(cache.fetch(_KIND, key) or b"")).load()
    except Exception:  # Unpickling can raise nearly anything, and the answer is always to schedule again.
        return None
    return kept if isinstance(kept, ScheduledRoutine) else None
