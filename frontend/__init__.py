"""spulab: a workbench for the Cell processor's SPU.

The public names are those in `__all__` here, in `spulab.isa` and in `spulab.kernels`. They are resolved
on first use, so that importing one layer does not load those above it.
"""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spulab.explore.listing import timing as timing
    from spulab.explore.page import view as view
    from spulab.isa.assembler import assemble as assemble
    from spulab.isa.linking.loader import load as load
    from spulab.isa.processor import PROCESSORS as PROCESSORS
    from spulab.isa.processor import Processor as Processor
    from spulab.isa.program import Program as Program
    from spulab.proofs import prove as prove
    from spulab.prover.report import Proof as Proof
    from spulab.scheduler.assembly.driver import schedule as schedule
    from spulab.scheduler.assembly.report import Scheduled as Scheduled
    from spulab.scheduling.research import BlockGraph as BlockGraph
    from spulab.scheduling.research import BlockSchedule as BlockSchedule
    from spulab.scheduling.research import Node as Node
    from spulab.simulator.cell import Cell as Cell
    from spulab.simulator.hooks import Hook as Hook
    from spulab.simulator.run import Run as Run
    from spulab.simulator.spu import Spu as Spu
    from spulab.simulator.system import Host as Host
    from spulab.support.errors import SpuError as SpuError

_HOMES = {
    "timing": "spulab.explore.listing",
    "view": "spulab.explore.page",
    "Host": "spulab.simulator.system",
    "Program": "spulab.isa.program",
    "Cell": "spulab.simulator.cell",
    "Hook": "spulab.simulator.hooks",
    "PROCESSORS": "spulab.isa.processor",
    "Processor": "spulab.isa.processor",
    "Proof": "spulab.prover.report",
    "Run": "spulab.simulator.run",
    "Scheduled": "spulab.scheduler.assembly.report",
    "Spu": "spulab.simulator.spu",
    "SpuError": "spulab.support.errors",
    "assemble": "spulab.isa.assembler",
    "load": "spulab.isa.linking.loader",
    "schedule": "spulab.scheduler.assembly.driver",
    "prove": "spulab.proofs",
    "BlockGraph": "spulab.scheduling.research",
    "BlockSchedule": "spulab.scheduling.research",
    "Node": "spulab.scheduling.research",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'spulab' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext spulab` calls."""
    from spulab.jupyter import register_displays
    from spulab.jupyter.magic import register_magic

    register_displays(shell)
    register_magic(shell)


# In a notebook, a plain `import spulab` is enough for programs, runs and schedules to show themselves.
if (_shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()) is not None:
    importlib.import_module("spulab.jupyter").register_displays(_shell)
