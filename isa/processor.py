"""Every figure of the timing model, one description per processor."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from spulab.isa.instruction_set import Unit
from spulab.support.errors import SpuError, did_you_mean

_LARGEST_FIGURE = 1000
_LEAST = {"double_issue_gap": 1, "fp7_to_fp6": 1, "cycles_per_tick": 1, "starvation_run": 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Processor:
    """To ask "what if", pass `PROCESSORS["cbe"].changed(latency={"FP7": 5})` as `cpu=`."""

    name: str
    latency: Mapping[Unit, int]
    """Cycles from an instruction's issue until another that reads its result can issue."""
    dual_issue: bool = True
    mispredict_penalty: int = 18
    """Cycles in which nothing issues after a mispredicted branch or a `sync`."""
    hint_delay: int = 15
    """A hinted branch issues at least this many cycles after its hint."""
    hint_distance: int = 8
    """A hint counts only if this many instructions were executed between it and its branch."""
    fp7_to_fp6: int = 2
    """An FP6 instruction issues at least this many cycles after an FP7 instruction."""
    double_issue_gap: int = 7
    """The next instruction issues at least this long after an FPD one. 1 means pipelined, and it pairs."""
    double_compares: bool = False
    """Whether `dfceq`, its kin and `dftsv` exist."""
    hint_erratum: bool = True
    """Whether the SPU may hang on a long inline run after a hinted branch."""
    starvation_run: int = 16
    """This many cycles in a row with a load or store may starve instruction fetch."""
    clock_mhz: float = 3192
    cycles_per_tick: int = 40
    """The period of the decrementer."""

    def __post_init__(self) -> None:
        latency = {_unit(unit): cycles for unit, cycles in self.latency.items()}
        for unit in Unit:
            _check_figure(f"the latency of {unit.name}", latency.get(unit), 1)
        for field in dataclasses.fields(self):
            if field.type == "int":
                _check_figure(field.name, getattr(self, field.name), _LEAST.get(field.name, 0))
        if not isinstance(self.clock_mhz, int | float) or not self.clock_mhz > 0:
            raise SpuError(f"clock_mhz must be a positive number, not {self.clock_mhz!r}")
        object.__setattr__(self, "latency", MappingProxyType({unit: latency[unit] for unit in Unit}))

    def changed(self, *, latency: Mapping[Any, int] | None = None, **figures: Any) -> Processor:
        """A copy with other figures. `latency` lists only the units that change, by name or as `Unit`s."""
        for name in figures:
            if name not in (known := self._figures()):
                raise SpuError(f"a processor has no figure '{name}'{did_you_mean(name, known)}")
        latencies = {**self.latency, **{_unit(unit): cycles for unit, cycles in (latency or {}).items()}}
        figures.setdefault("name", self.name if self.name.endswith("*") else f"{self.name}*")
        return dataclasses.replace(self, latency=latencies, **figures)

    def _figures(self) -> dict[str, Any]:
        figures = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return figures | {"latency": tuple(self.latency.items())}

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Processor) and self._figures() == other._figures())

    def __hash__(self) -> int:
        return hash((self.name, *self.latency.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        # A read-only mapping cannot be pickled, and searches send processors to other processes.
        return _from_figures, (self._figures(),)


def _from_figures(figures: dict[str, Any]) -> Processor:
    return Processor(latency=dict(figures.pop("latency")), **figures)


def _unit(unit: Unit | str) -> Unit:
    if isinstance(unit, Unit):
        return unit
    name = str(unit).upper()
    if name not in Unit.__members__:
        raise SpuError(f"unknown unit '{unit}'; the units are {', '.join(Unit.__members__)}")
    return Unit[name]


def _check_figure(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or not least <= value <= _LARGEST_FIGURE:
        raise SpuError(f"{name} must be a whole number from {least} to {_LARGEST_FIGURE}, not {value!r}")


CBE = Processor(
    name="cbe",
    latency={
        Unit.FX2: 2,
        Unit.FX3: 4,
        Unit.FXB: 4,
        Unit.FP6: 6,
        Unit.FP7: 7,
        Unit.FPD: 13,
        Unit.LS: 6,
        Unit.SHUF: 4,
        Unit.SPR: 6,
        Unit.BR: 4,
        # These three write no register; they only take their issue slot.
        Unit.NOP: 1,
        Unit.LNOP: 1,
        Unit.HINT: 1,
    },
)
POWERXCELL_8I = CBE.changed(
    name="powerxcell8i", latency={Unit.FPD: 9}, double_issue_gap=1, double_compares=True, hint_erratum=False
)

PROCESSORS: Mapping[str, Processor] = MappingProxyType({cpu.name: cpu for cpu in (CBE, POWERXCELL_8I)})


def processor(cpu: Processor | str) -> Processor:
    """What a `cpu=` argument means."""
    if isinstance(cpu, Processor):
        return cpu
    if not isinstance(cpu, str) or cpu not in PROCESSORS:
        raise SpuError(f"unknown processor '{cpu}'; choose from {', '.join(PROCESSORS)}")
    return PROCESSORS[cpu]
