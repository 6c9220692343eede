"""What the pytest plugin's `spu` fixture gives a test."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from spulab.isa.assembler.driver import SourceOptions
from spulab.isa.processor import Processor, ProcessorLike, processor
from spulab.isa.program import Program
from spulab.kernels.packaging.catalogue import names_a_kernel
from spulab.kernels.packaging.loading import load_with_kernels
from spulab.regression.checked_call import Output, checked_call
from spulab.simulator.arguments import Argument
from spulab.simulator.run import Run, grouped
from spulab.simulator.spu import Spu
from spulab.simulator.system import Host
from spulab.support.errors import SpuError


class SpuWarning(UserWarning):
    """One of a run's warnings."""


class SpuFixture:
    """Loads a program and calls its functions. The cycles meet the baseline when the test ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._machine: Spu | None = None
        self._counts = Counter[str]()
        self._pinned: dict[str, Run] = {}

    def load(
        self,
        *sources: str | os.PathLike[str] | Program,
        cpu: ProcessorLike = "cbe",
        host: Host | None = None,
        **options: Any,
    ) -> SpuFixture:
        """Starts a new machine with a `Program`, a kernel, or files named from the test's own folder.

        Other options are those of `spulab.load`.
        """
        __tracebackhide__ = True
        if not isinstance(cpu, Processor):
            cpu = processor(self._folder / cpu if Path(cpu).suffix else cpu)
        self._machine = Spu(self._program(sources, options, cpu), cpu=cpu, host=host)
        self._registers = self._machine.regs.copy()
        return self

    @property
    def machine(self) -> Spu:
        """The `Spu` itself, to read and write the program's variables."""
        if self._machine is None:
            raise SpuError("no program is loaded: call spu.load first")
        return self._machine

    def output(self, size: int) -> bytearray:
        """A buffer that the function must fill, and must not read before it has."""
        return Output(size)

    def call(
        self,
        function: str,
        *arguments: Argument,
        pin: bool = True,
        check: bool = True,
        skip: Collection[str] = (),
    ) -> Run:
        """As `Spu.call`. `pin` compares the cycles with the baseline; `check` looks for faults.

        `skip` names checks to leave out: "abi", "bounds", "registers", "memory" or "races".
        """
        __tracebackhide__ = True
        machine = self.machine
        set_registers = np.flatnonzero((machine.regs != self._registers).any(axis=1)).tolist()
        try:
            if check:
                run = checked_call(machine, function, arguments, skip, set_registers)
            else:
                run = machine.call(function, *arguments)
        except SpuError as error:
            # The fault is in the SPU program, so our own frames would only hide it.
            raise error.with_traceback(None) from None
        finally:
            self._registers = machine.regs.copy()
        for warning in grouped(run.warnings):
            warnings.warn(str(warning), SpuWarning, stacklevel=2)
        if pin:
            if run.call_cycles is None:
                raise SpuError(f"{function} did not return, so it has no cycles to pin: {run.message}")
            self._counts[function] += 1
            count = self._counts[function]
            self._pinned[f"{function}#{count}" if count > 1 else str(function)] = run
        return run

    def _program(
        self, sources: tuple[str | os.PathLike[str] | Program, ...], options: dict[str, Any], cpu: Processor
    ) -> Program:
        if len(sources) == 1 and isinstance(sources[0], Program) and not options:
            return sources[0]
        names = []
        for source in sources:
            if isinstance(source, Program):
                raise SpuError("a Program is loaded by itself, with no files and no options of spulab.load")
            path = self._folder / source
            built_in = not path.exists() and not path.suffix and names_a_kernel(os.fspath(source))
            names.append(os.fspath(source if built_in else path))
        folders = SourceOptions(options.get("include_dirs", ())).include_dirs
        options["include_dirs"] = [self._folder / folder for folder in folders]
        return load_with_kernels(names, cpu=cpu, **options)


def pinned_runs(fixture: SpuFixture) -> dict[str, Run]:
    """By function: `f` for its first call in the test, `f#2` for the second."""
    return fixture._pinned
