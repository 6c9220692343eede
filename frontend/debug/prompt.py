"""The debugger's commands, under gdb's names."""

from __future__ import annotations

import cmd
import itertools
import re
import sys
from collections.abc import Callable, Iterable
from typing import ClassVar

from spulab.commands.options import values
from spulab.debug import inspecting, pipeline
from spulab.debug.inspecting import Format
from spulab.debug.points import Hit, Point
from spulab.debug.stepping import Stepper
from spulab.debug.timeline import Stop, Timeline
from spulab.isa.linking.elf.debug_lines import lines_of
from spulab.simulator.run import grouped
from spulab.simulator.spu import Spu
from spulab.support.errors import SpuError, counted, did_you_mean, shorten

_REPEATED = ("continue", "step", "next", "reverse")


class Prompt(cmd.Cmd):
    """`reverse-stepi` is `do_reverse_stepi`, and a command's docstring is its help."""

    prompt = "(spulab) "
    identchars = cmd.Cmd.identchars + "-"
    SHORT_FORMS: ClassVar = {
        "b": "break", "bt": "backtrace", "c": "continue", "d": "delete", "fin": "finish", "h": "help",
        "i": "info", "l": "list", "n": "next", "ni": "nexti", "p": "print", "q": "quit", "r": "run",
        "rc": "reverse-continue", "rs": "reverse-step", "rsi": "reverse-stepi", "s": "step", "si": "stepi",
        "thread": "spu", "where": "backtrace", "EOF": "quit",
    }  # fmt: skip

    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self.use_rawinput = sys.stdin.isatty()
        self.prompt = self.prompt if self.use_rawinput else ""
        self.has_refused = False
        self._timeline, self._stepper = timeline, Stepper(timeline)
        self._numbers = itertools.count(1)
        self._repeat = ""
        self._warned: set[str] = set()

    @property
    def _spu(self) -> Spu:
        return self._timeline.cell.spus[self._timeline.spu]

    def preloop(self) -> None:
        self._show_place()

    def onecmd(self, line: str) -> bool:
        line = line.strip() or (self._repeat if self.use_rawinput else "")
        word, rest = re.fullmatch(r"([\w-]*)\s*(.*)", line.partition("#")[0].strip(), re.DOTALL).groups()  # type: ignore[union-attr]
        try:
            if word or rest:
                name = self._command(word or rest)
                self._repeat = line if name.startswith(_REPEATED) else ""
                return bool(getattr(self, f"do_{name.replace('-', '_')}")(rest))
        except SpuError as error:
            self.has_refused = True
            print(error, file=sys.stderr)
        except KeyboardInterrupt:
            # The chip may have been amid an instruction, so it runs again up to where it was.
            print("Interrupted.")
            self._report(self._timeline.go_to_cycle(self._timeline.cell._turns.now))
        finally:
            sys.stdout.flush()
        return False

    def _commands(self) -> list[str]:
        return [name[3:].replace("_", "-") for name in dir(self) if name.startswith("do_")]

    def _command(self, word: str) -> str:
        word = self.SHORT_FORMS.get(word, word)
        fitting = [name for name in self._commands() if name.startswith(word)]
        if word not in fitting and len(fitting) != 1:
            hint = f"; it may be {', '.join(fitting)}" if fitting else did_you_mean(word, self._commands())
            raise SpuError(f"there is no command '{shorten(word)}'{hint or '; help lists them'}")
        return word if word in fitting else fitting[0]

    def do_help(self, arg: str) -> None:
        """help [COMMAND]: what the commands do."""
        for name in [self._command(arg)] if arg else self._commands():
            print(getattr(self, f"do_{name.replace('-', '_')}").__doc__)

    def do_quit(self, rest: str) -> bool:
        """quit, q"""
        return True

    def do_run(self, rest: str) -> None:
        """run, r: from the start to the first stop."""
        self._timeline.restart()
        hits = self._timeline.breakpoints_here()
        self._report(Stop(hits) if hits else self._timeline.forward())

    def do_start(self, rest: str) -> None:
        """start: from the start to main, if there is one."""
        self._timeline.restart()
        main = self._spu.program.symbols.get("main") if self._spu.pc == self._spu.program.entry else None
        self._report(Stop() if main in (None, self._spu.pc) else self._stepper.run_to(main))

    def do_continue(self, rest: str) -> None:
        """continue, c [N]: to the next stop, or the Nth."""
        self._go(self._timeline.forward, rest, past_points=True)

    def do_stepi(self, rest: str) -> None:
        """stepi, si [N]: one instruction."""
        self._go(self._stepper.instruction, rest)

    def do_nexti(self, rest: str) -> None:
        """nexti, ni [N]: one instruction, or a whole call."""
        self._go(self._stepper.over_instruction, rest)

    def do_step(self, rest: str) -> None:
        """step, s [N]: one line, into calls."""
        self._go(lambda: self._stepper.line(into_calls=True), rest)

    def do_next(self, rest: str) -> None:
        """next, n [N]: one line, over calls."""
        self._go(lambda: self._stepper.line(into_calls=False), rest)

    def do_finish(self, rest: str) -> None:
        """finish: until the current function has returned."""
        self._report(self._stepper.out_of_function())

    def do_reverse_stepi(self, rest: str) -> None:
        """reverse-stepi, rsi [N]: one instruction back."""
        self._go(self._timeline.step_back, rest, backwards=True)

    def do_reverse_step(self, rest: str) -> None:
        """reverse-step, rs [N]: back to the start of the previous line."""
        self._go(self._stepper.line_back, rest, backwards=True)

    def do_reverse_continue(self, rest: str) -> None:
        """reverse-continue, rc [N]: back to a breakpoint, or to what last wrote something that is watched."""
        self._go(self._timeline.backward, rest, past_points=True, backwards=True)

    def do_goto(self, rest: str) -> None:
        """goto CYCLE: forwards or backwards, past every breakpoint."""
        self._report(self._timeline.go_to_cycle(values.count(rest)))

    def do_break(self, rest: str, *, is_temporary: bool = False) -> None:
        """break, b [FILE:LINE | LINE | SYMBOL | *ADDRESS]: stop there, on any SPU."""
        addresses = inspecting.code_named(self._spu, rest)
        self._add(
            Point(next(self._numbers), self._place(min(addresses)), addresses, is_temporary=is_temporary)
        )

    def do_tbreak(self, rest: str) -> None:
        """tbreak PLACE: the same, once."""
        self.do_break(rest, is_temporary=True)

    def do_watch(self, rest: str) -> None:
        """watch $N | SYMBOL | *ADDRESS[:SIZE]: stop when this SPU's register or memory is written."""
        register = inspecting.register_in(rest)
        memory = inspecting.memory_named(self._spu, rest) if register is None else None
        self._add(Point(next(self._numbers), rest, register=register, memory=memory, spu=self._timeline.spu))

    def do_delete(self, rest: str) -> None:
        """delete, d [N...]: these breakpoints and watchpoints, or all."""
        points = self._timeline.points
        numbers = set(map(values.integer, rest.split()))
        if unknown := numbers - {point.number for point in points.all}:
            raise SpuError(f"there is no breakpoint or watchpoint {min(unknown)}")
        points.all = [point for point in points.all if numbers and point.number not in numbers]

    def do_print(self, rest: str) -> None:
        """print, p[/FORMAT] $N | SYMBOL | *ADDRESS | SUM: FORMAT is x d u t c or f, with b h w g or q."""
        form, text = _format_and_rest(rest)
        print(f"{text} = {inspecting.printed(self._spu, text, form)}")

    def do_x(self, rest: str) -> None:
        """x[/COUNT FORMAT] ADDRESS | main:ADDRESS: shows memory. FORMAT may also be i or s."""
        form, text = _format_and_rest(rest)
        _say(inspecting.examined(self._spu, text, form))

    def do_set(self, rest: str) -> None:
        """set $N = VALUE | *ADDRESS = DATA, as for run's options. Only run and start go back past this."""
        target, _, value = (part.strip() for part in rest.removeprefix("var ").partition("="))
        register = inspecting.register_in(target)
        if register is None:
            self._spu.mem_write(inspecting.number(self._spu, target.removeprefix("*")), values.data(value))
        else:
            self._spu.regs[register] = values.quadword(value, self._spu.program)
        self._timeline.begin_here()

    def do_backtrace(self, rest: str) -> None:
        """backtrace, bt: the calls that led here."""
        for depth, frame in enumerate(self._stepper.frames()):
            line = f" at {frame.location}" if frame.location else ""
            print(f"#{depth}  {self._spu.program.describe(frame.address)}{line}")

    def do_list(self, rest: str) -> None:
        """list, l [PLACE]: the source around it."""
        source = self._spu.program.lines.get(min(inspecting.code_named(self._spu, rest)))
        lines = lines_of(source.location.file) if source else []
        if not source or not lines:
            self.do_disassemble(rest)
            return
        for number in range(max(source.location.line - 4, 1), min(source.location.line + 5, len(lines)) + 1):
            text = shorten(lines[number - 1].decode("utf-8", "replace").expandtabs(), 200)
            print(f"{'=>' if number == source.location.line else '  '}{number:>5}  {text}")

    def do_disassemble(self, rest: str) -> None:
        """disassemble [PLACE]: the instructions around it."""
        first = max(min(inspecting.code_named(self._spu, rest)) - 16, 0)
        _say(inspecting.examined(self._spu, str(first), Format("10i")))

    def do_spu(self, rest: str) -> None:
        """spu N: look at this SPU, and step it."""
        if rest:
            self._timeline.cell._spu(number := values.integer(rest))
            self._timeline.spu = number
        self._show_place()

    def do_info(self, rest: str) -> None:
        """info, i [cycle | stall | hint | dma | registers | breakpoints | spus]: by default the
        first four."""
        timeline, spu = self._timeline, self._spu
        executed = counted(timeline.driver.executed, "instruction")
        subjects: dict[str, Callable[[], Iterable[str]]] = {
            "cycle": lambda: [f"Cycle {self._cycle():,}, after {executed}."],
            "stall": lambda: [pipeline.last_stall(timeline.recent())],
            "hint": lambda: pipeline.hints(spu),
            "dma": lambda: list(pipeline.transfers(spu, self._cycle())) or ["No DMA is in flight."],
            "registers": lambda: (
                f"${n} = {inspecting.printed(spu, f'${n}', Format(''))}"
                for n in range(128)
                if spu.regs[n].any()
            ),
            "breakpoints": lambda: (f"{p.kind} {p.number}: {p.text}" for p in timeline.points.all),
            "watchpoints": lambda: (
                f"{p.kind} {p.number}: {p.text}" for p in timeline.points.all if not p.addresses
            ),
            "spus": lambda: (f"SPU {n}: {run.message}" for n, run in enumerate(timeline.cell.runs)),
        }
        wanted = rest.replace("threads", "spus")
        chosen = [name for name in subjects if name.startswith(wanted)][:1] if rest else list(subjects)[:4]
        if not chosen:
            raise SpuError(f"info takes {', '.join(subjects)}")
        for name in chosen:
            _say(subjects[name]())

    def _add(self, point: Point) -> None:
        self._timeline.points.all.append(point)
        print(f"{point.kind} {point.number}: {point.text}")

    def _go(
        self, move: Callable[[], Stop], rest: str, *, past_points: bool = False, backwards: bool = False
    ) -> None:
        stop = Stop()
        for _ in range(values.count(rest or "1")):
            stop = move()
            if stop.error or stop.has_ended or (stop.hits and not past_points):
                break
        self._report(stop, backwards=backwards)

    def _report(self, stop: Stop, *, backwards: bool = False) -> None:
        timeline = self._timeline
        runs = timeline.cell.runs
        _say(grouped([warning for run in runs for warning in run.warnings if warning not in self._warned]))
        self._warned.update(warning for run in runs for warning in run.warnings)
        for hit in stop.hits:
            _say(self._describe(hit))
        timeline.points.all = [
            p for p in timeline.points.all if not (p.is_temporary and p in [h.point for h in stop.hits])
        ]
        if stop.error:
            print(stop.error)
        if stop.has_ended and backwards:
            print("The run starts here.")
        self._show_place()

    def _describe(self, hit: Hit) -> Iterable[str]:
        point, spell = hit.point, Format("").spell
        if point.addresses:
            return [f"Breakpoint {point.number}"]
        writer = "DMA or the host" if hit.writer is None else self._place(hit.writer)
        old, new = (spell(value[:64]) + " ..." * (len(value) > 64) for value in (hit.old, hit.new))
        return [
            f"Watchpoint {point.number}: {point.text}, written by {writer}",
            f"  old: {old}",
            f"  new: {new}",
        ]

    def _cycle(self) -> int:
        turns, driver = self._timeline.cell._turns, self._timeline.driver
        return driver.cycles if turns.endings[driver.number] else max(turns.now, driver.next_issue())

    def _place(self, address: int) -> str:
        source = self._spu.program.lines.get(address)
        return shorten(str(source.location), 200) if source else self._spu.program.describe(address)

    def _show_place(self) -> None:
        timeline, spu = self._timeline, self._spu
        which = f"SPU {timeline.spu}, " * (len(timeline.cell.spus) > 1)
        if timeline.cell._turns.endings[timeline.spu]:
            run = timeline.cell.runs[timeline.spu]
            result = f"returned {run.returned}" if run.reason == "return" else run.message
            print(f"[{which}ended] {result}, after {run.cycles:,} cycles")
            return
        source = spu.program.lines.get(spu.pc)
        text = (
            source.text
            if source and source.text
            else inspecting.instruction_at(spu, spu.pc).partition(": ")[2]
        )
        print(
            f"[{which}cycle {self._cycle():,}] {self._place(spu.pc)}: {shorten(' '.join(text.split()), 200)}"
        )


def _format_and_rest(text: str) -> tuple[Format, str]:
    letters, _, rest = text[1:].partition(" ") if text.startswith("/") else ("", "", text)
    return Format(letters), rest.strip()


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
