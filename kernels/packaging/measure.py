"""Running each function of a kernel, checking its result, and counting its cycles."""

from __future__ import annotations

from dataclasses import dataclass

from spulab.isa.processor import Processor
from spulab.kernels.kernel import Export, Kernel
from spulab.kernels.packaging.build import Build, block_bounds, build, in_generators_order
from spulab.kernels.packaging.harness import Harness, Invocation
from spulab.scheduler.analysis.limits import Limits
from spulab.simulator.run import Run
from spulab.support.progress import track

PS3_SPUS = 6


@dataclass(frozen=True)
class Measurement:
    """Every count is of one whole call, from the call instruction to the one after it."""

    built: Build
    export: Export
    right: bool
    """Whether both the scheduled and the unscheduled code passed the function's check."""
    run: Run
    call_cycles: int
    unscheduled: int
    lower_bound: int
    limits: Limits
    """Summed over the blocks that ran. The places are those of the block whose chain costs most."""
    wrong_call: Invocation | None = None
    """The last call that a failed check made."""

    @property
    def per_second(self) -> int:
        """Operations on all the SPUs that a PS3 offers."""
        return int(PS3_SPUS * self.built.cpu.clock_mhz * 10**6 * self.export.streams / self.call_cycles)


def measure(kernel: Kernel, cpu: Processor) -> list[Measurement]:
    built = build(kernel, cpu=cpu)
    in_order = in_generators_order(built)
    harness, plain = Harness(built), Harness(in_order)
    measurements = []
    for export in track(kernel.exports, f"Running {kernel.name}"):
        (right, fast), (also_right, slow) = harness.check(export), plain.check(export)
        wrong = fast if not right else slow if not also_right else None
        bound, limits = _lower_bound(in_order, slow.run)
        measurements.append(
            Measurement(
                built,
                export,
                right and also_right,
                fast.run,
                fast.call_cycles,
                slow.call_cycles,
                bound,
                limits,
                wrong,
            )
        )
    return measurements


def _lower_bound(built: Build, run: Run) -> tuple[int, Limits]:
    """Each block at its own bound, as often as it ran, after a call that nothing can hint."""
    ran = run.profile.instructions
    blocks = [(ran[at].entries, bound) for at, bound in block_bounds(built).items() if at in ran]
    cycles, even, odd, chain = map(
        sum,
        zip((0, 0, 0, 0), *([count * part for part in bound[:4]] for count, bound in blocks), strict=True),
    )
    _, places = max(((count * bound[3], bound[4]) for count, bound in blocks), default=(0, ()))
    return cycles + built.cpu.mispredict_penalty + 1, Limits(even, odd, chain, places)
