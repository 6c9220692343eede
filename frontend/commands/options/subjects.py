"""The program to look into. A kernel's function needs no arguments: it gets those that `bench` gives it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from spulab.commands.options.setup import Setup
from spulab.isa.program import Program
from spulab.kernels.packaging.build import Build, build
from spulab.kernels.packaging.catalogue import names_a_kernel
from spulab.kernels.packaging.harness import Harness
from spulab.support.errors import SpuError, did_you_mean


def subject(
    names: Sequence[str], setup: Setup, load: Callable[[Sequence[str]], Program], *, scheduled: bool = True
) -> tuple[Program, Setup]:
    if len(names) > 1 or not names_a_kernel(names[0]):
        return load(names), setup
    built = build(names[0], scheduled=scheduled, cpu=setup.cpu)
    return built.program, _with_arguments(setup, built)


def _with_arguments(setup: Setup, built: Build) -> Setup:
    exports = {export.name: export for export in built.kernel.exports}
    name = setup.call or next(iter(exports))
    if setup.arg:
        return replace(setup, call=name)
    if name not in exports:
        raise SpuError(f"'{built.kernel.name}' exports no function '{name}'{did_you_mean(name, exports)}")
    _, invocation = Harness(built).check(exports[name])
    arguments = [f"hex:{a.hex()}" if isinstance(a, bytes) else str(a) for a in invocation.before]
    return replace(setup, call=name, arg=arguments)
