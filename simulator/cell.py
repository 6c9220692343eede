"""`Cell`: several SPUs on one clock, with Python in the PPE's place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spulab.isa.processor import ProcessorLike, processor
from spulab.isa.program import Program
from spulab.simulator import watchdog
from spulab.simulator.arguments import Argument
from spulab.simulator.driver import Ending
from spulab.simulator.run import RUN_FORMAT_VERSION, Run
from spulab.simulator.snapshot import Snapshot
from spulab.simulator.spu import Spu, whole_number
from spulab.simulator.system import Host
from spulab.simulator.system.bus import BUS_PACE
from spulab.simulator.system.chip import Chip
from spulab.simulator.system.events import Event
from spulab.simulator.system.threads import ThreadEvent
from spulab.simulator.turns import Pause, Turns
from spulab.support.errors import SpuError

MOST_SPUS = 8
DEFAULT_LATENCY = 1000


class CellSnapshot(NamedTuple):
    spus: Sequence[Snapshot]
    start: int | None
    now: int
    endings: Sequence[Ending | None]


class Cell:
    """One SPU for each program. They share the host's main memory and files, and a timed bus.

    Python learns of what it waits for `latency` cycles after it happened, and its own actions take no time.
    `max_cycles` is the limit of each call that runs the chip.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        *,
        cpu: ProcessorLike = "cbe",
        engine: str = "auto",
        host: Host | None = None,
        max_cycles: int | None = None,
        latency: int = DEFAULT_LATENCY,
    ) -> None:
        if not isinstance(programs, Sequence) or not 1 <= len(programs) <= MOST_SPUS:
            raise SpuError(f"a Cell takes a list of 1 to {MOST_SPUS} programs, one for each SPU")
        if not isinstance(host, Host | None):
            raise SpuError(f"host must be a spulab.Host, not a value of type {type(host).__name__}")
        self.host: Host = Host() if host is None else host
        """Main memory, files and output. Each SPU's own `host` has its mailboxes and signals."""
        self.latency: int = whole_number("latency", latency)
        self._max_cycles = None if max_cycles is None else whole_number("max_cycles", max_cycles)
        chip, cpu = Chip(self.host._memory, is_shared=True), processor(cpu)
        self.spus: Sequence[Spu] = tuple(
            Spu(program, cpu=cpu, engine=engine, host=self.host._for_one_spu(), _chip=chip)
            for program in programs
        )
        self._turns = Turns(chip, [spu._driver for spu in self.spus])
        self._start: int | None = None
        self._pause: Pause | None = None

    @property
    def cycles(self) -> int:
        """Since the start. Once all SPUs have ended, those of the last."""
        if not self._turns.live:
            return max(spu.cycles for spu in self.spus)
        return self._turns.now - (self._start or 0)

    @property
    def bus_busy(self) -> float:
        """The part of those cycles in which main memory served any SPU."""
        lines = sum(driver.system.traffic.lines for driver in self._turns.drivers)
        return min(lines * BUS_PACE / max(self.cycles, 1), 1)

    @property
    def runs(self) -> list[Run]:
        """Each SPU's, so far."""
        runs = [spu._report(self._ending(number)) for number, spu in enumerate(self.spus)]
        for run in runs:
            run._bus_busy = self.bus_busy
        return runs

    def run(
        self,
        arguments: Sequence[Sequence[Argument]] | None = None,
        *,
        call: str | None = None,
        trace: bool = False,
    ) -> list[Run]:
        """`start`, and then `finish`."""
        self.start(arguments, call=call, trace=trace)
        return self.finish()

    def start(
        self,
        arguments: Sequence[Sequence[Argument]] | None = None,
        *,
        call: str | None = None,
        trace: bool = False,
    ) -> None:
        """Sets each SPU at its entry point, or at the function `call`, with its own tuple of arguments."""
        arguments = [()] * len(self.spus) if arguments is None else arguments
        is_list = isinstance(arguments, Sequence) and all(isinstance(own, tuple | list) for own in arguments)
        if not is_list or len(arguments) != len(self.spus):
            raise SpuError(f"arguments must be a list of {len(self.spus)} tuples, one for each SPU")
        self._begin(
            [(spu._entry(call), own, call is None) for spu, own in zip(self.spus, arguments, strict=True)],
            trace,
        )

    def finish(self) -> list[Run]:
        """Runs until each SPU has ended or stopped, or one pauses. Outbound mailboxes are read at once."""
        self._advance(lambda: False, reads_at_once=True)
        if self._turns.live and not self._pause:
            raise self._stuck("")
        return self.runs

    def resume(self, spu: int) -> None:
        """Lets an SPU go on after a `stop`."""
        turns, driver = self._turns, self._spu(spu)._driver
        ending = turns.endings[spu]
        if ending is None or ending.reason != "stop":
            raise SpuError(f"SPU {spu} cannot be resumed: it {'has ended' if ending else 'has not stopped'}")
        turns.endings[spu], driver.held = None, max(turns.now - driver.now, 0)

    def read_mailbox(self, spu: int) -> int:
        words = self._spu(spu).host.mailbox
        self._wait(lambda: words, f"a word in SPU {spu}'s mailbox")
        return words.pop(0)

    def read_interrupt_mailbox(self, spu: int) -> int:
        words = self._spu(spu).host.interrupt_mailbox
        self._wait(lambda: words, f"a word in SPU {spu}'s interrupt mailbox")
        return words.pop(0)

    def wait_for_event(self, spu: int) -> ThreadEvent:
        """One that a PS3 thread sends to a port, which `spu.host.connect` has to open first."""
        host = self._spu(spu).host
        if not host._ports:
            raise SpuError(
                f"SPU {spu} has no port to send to; call cell.spus[{spu}].host.connect(port) first"
            )
        self._wait(lambda: host.events, f"an event from SPU {spu}")
        return host.events.pop(0)

    def wait_for_stop(self, spu: int) -> Run:
        """Or for its end."""
        self._spu(spu)
        self._wait(lambda: self._turns.endings[spu], f"SPU {spu} to stop")
        return self.runs[spu]

    def wait_for_word(self, address: int, value: int) -> None:
        """Until the 32 bits at this address of main memory have the value."""
        wanted = (whole_number("the value", value) & 0xFFFFFFFF).to_bytes(4)
        was_seen = False

        def has_had_it() -> bool:
            """It may have changed again by the time that Python learns of it."""
            nonlocal was_seen
            was_seen = was_seen or self.host.mem_read(address, 4) == wanted
            return was_seen

        self._wait(has_had_it, f"{value:#x} at {address:#x}")

    def wait_cycles(self, count: int) -> None:
        self._advance(None, until=self._turns.now + whole_number("the count", count))
        self._refuse_pause()

    def snapshot(self) -> CellSnapshot:
        """Of every SPU, and of all that they share."""
        spus = [Snapshot(spu._driver, spu._buffers, shared=spu is self.spus[0]) for spu in self.spus]
        return CellSnapshot(spus, self._start, self._turns.now, tuple(self._turns.endings))

    def restore(self, snapshot: CellSnapshot) -> None:
        if not isinstance(snapshot, CellSnapshot) or len(snapshot.spus) != len(self.spus):
            raise SpuError("restore takes what snapshot gave, on a Cell with as many SPUs")
        for spu, own in zip(self.spus, snapshot.spus, strict=True):
            spu._buffers = own._restore(spu._driver)
        self._start, self._turns.now, self._pause = snapshot.start, snapshot.now, None
        self._turns.endings, self._turns.failed = list(snapshot.endings), None

    def to_dict(self) -> dict[str, Any]:
        """The report, in a form that `json` can write."""
        return {
            "version": RUN_FORMAT_VERSION,
            "cycles": self.cycles,
            "bus_busy": self.bus_busy,
            "spus": [run.to_dict() for run in self.runs],
        }

    def _begin(self, starts: Sequence[tuple[int, Sequence[Argument], bool]], trace: bool) -> None:
        turns = self._turns
        turns.now = max(turns.now, *(driver.now for driver in turns.drivers))
        self._start, self._pause = None, None
        for spu, (pc, arguments, wide) in zip(self.spus, starts, strict=True):
            spu._driver.epoch, spu._driver.cycles = turns.now, 0
            spu._prepare(pc, arguments, wide, trace)
            spu._driver.system.channels.state.unread_outbound |= Event.OUTBOUND_MAILBOX  # As on a PS3.
        self._start, turns.endings = turns.now, [None] * len(self.spus)

    def _spu(self, number: int) -> Spu:
        if number not in range(len(self.spus)):
            raise SpuError(f"the SPUs are numbered from 0 to {len(self.spus) - 1}, not {number!r}")
        return self.spus[number]

    def _wait(self, has_happened: Callable[[], object], what: str) -> None:
        while not has_happened():
            self._advance(has_happened)
            self._refuse_pause()
            if not has_happened() and self._turns.is_stuck:
                raise self._stuck(f", and Python waits for {what}")

    def _advance(
        self,
        has_happened: Callable[[], object] | None,
        *,
        until: int | None = None,
        reads_at_once: bool = False,
    ) -> None:
        turns = self._turns
        if self._start is None:
            raise SpuError("the SPUs have not been started; call start first")
        if any(driver.running for driver in turns.drivers):
            raise SpuError("a hook cannot run the Cell that called it")
        for spu in self.spus:
            spu.host._reads_at_once = reads_at_once
        allowed = watchdog.DEFAULT_CYCLES if self._max_cycles is None else self._max_cycles
        is_timed = self._max_cycles is None and turns.drivers[0].log is None
        limit, self._pause = turns.now + allowed, None
        end = limit if until is None else min(until, limit)
        try:
            self._pause = turns.advance(end, has_happened, self.latency, watchdog.Watchdog(timed=is_timed))
            if end != until and turns.now >= limit and turns.live and not self._pause:
                driver = next((d for d in turns.live if not turns.waits(d.number)), turns.live[0])
                turns.failed = driver.number
                raise driver.error(watchdog.past_limit(allowed), driver.pc, watchdog.HOW_TO_GO_ON)
        except SpuError as error:
            if turns.failed is None or type(error) is not SpuError:
                raise
            cause = f"SPU {turns.failed}: {error.cause}" if len(self.spus) > 1 else error.cause
            raise turns.drivers[turns.failed].with_backtrace(
                SpuError(cause, error.location, error.notes)
            ) from None

    def _refuse_pause(self) -> None:
        if self._pause:
            raise SpuError(f"SPU {self._pause.spu} has paused the chip: {self._pause.ending.message}")

    def _ending(self, number: int) -> Ending:
        turns, spu = self._turns, self.spus[number]
        if ending := turns.endings[number]:
            return ending
        if self._pause and self._pause.spu == number:
            return self._pause.ending
        place, waits = spu.program.describe(spu.pc), turns.waits(number)
        if number == turns.failed:
            return Ending("error", None, f"failed at {place}")
        pause = spu._driver.system.channels.state.waits_for
        if waits:
            return Ending("blocked", pause.code if pause else None, f"{waits} at {place}")
        return Ending("step", None, f"paused at {place}")

    def _stuck(self, python: str) -> SpuError:
        notes = []
        for number, spu in enumerate(self.spus):
            line = None if self._turns.endings[number] else spu.program.lines.get(spu.pc)
            notes.append(
                f"{f'{line.location}: ' if line else ''}note: SPU {number}: {self._ending(number).message}"
            )
        return SpuError(f"no SPU can go on{python}", notes=tuple(notes))
