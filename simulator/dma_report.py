"""Whether DMA or computing limits a run."""

from __future__ import annotations

from dataclasses import dataclass

from spulab.isa.processor import Processor
from spulab.simulator.system.bus import BUS_PACE
from spulab.simulator.system.channels import Channel
from spulab.simulator.system.traffic import Traffic

_DMA_CHANNELS = Channel.MFC_Cmd, Channel.MFC_RdTagStat, Channel.MFC_RdListStallStat, Channel.MFC_RdAtomicStat
_TELLING_WAIT = 0.2
_FULL_BUS = 0.8


@dataclass(frozen=True)
class DmaReport:
    bytes_got: int
    bytes_put: int
    gb_per_second: float
    bus_share: float
    """The part of the run in which main memory served this SPU."""
    channel_waits: dict[str, int]
    """Cycles, by the channel's name."""
    tag_waits: dict[str, int]
    """Those for tag status again, by the tags in the mask, such as "0,2"."""
    limit: str
    """"computing", "DMA", "the bus" or "waiting"."""

    @classmethod
    def of(cls, traffic: Traffic, cycles: int, cpu: Processor, bus_busy: float | None) -> DmaReport:
        cycles = max(cycles, traffic.last_done, 1)
        share = min(traffic.lines * BUS_PACE / cycles, 1)
        for_dma = sum(traffic.channel_waits.get(channel, 0) for channel in _DMA_CHANNELS)
        for_others = sum(traffic.channel_waits.values()) - for_dma
        if max(for_dma, for_others) < _TELLING_WAIT * cycles:
            limit = "computing"
        elif for_others > for_dma:
            limit = "waiting"
        else:
            limit = "the bus" if (bus_busy or share) >= _FULL_BUS else "DMA"
        return cls(
            traffic.got,
            traffic.put,
            (traffic.got + traffic.put) * cpu.clock_mhz / 1000 / cycles,
            share,
            {Channel(number).name: wait for number, wait in sorted(traffic.channel_waits.items())},
            {_tags(mask): wait for mask, wait in sorted(traffic.tag_waits.items())},
            limit,
        )


def _tags(mask: int) -> str:
    return "all" if mask == 0xFFFFFFFF else ",".join(str(tag) for tag in range(32) if mask >> tag & 1)
