"""The time and memory of the prover, the viewer, the debugger and the Perfetto export, with a warm cache.

Each command runs in a process of its own. The baseline is `spulab bench x25519`, in the same run.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from spulab.simulator.trace import LONGEST_TRACE

_STEPS_BACK = 50
_X25519 = "x25519", "--call", "crypto_scalarmult"
_STALLING = "f: mpy $4,$4,$4; brsl $5,g; ai $3,$3,-1; brnz $3,f; bi $0\ng: bi $5"
"""Five instructions an iteration, with a call and three stalls."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*words: object, typed: str = "") -> Cost:
    command = [sys.executable, "-m", "spulab", *map(str, words)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, text=True) as process:
        assert process.stdin
        process.stdin.write(typed)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def step_back() -> Cost:
    there = cost("debug", *_X25519, typed="run\n")
    and_back = cost("debug", *_X25519, typed="run\n" + "reverse-stepi\n" * _STEPS_BACK)
    return Cost((and_back.seconds - there.seconds) / _STEPS_BACK, and_back.megabytes)


def main() -> None:
    cost("bench", "x25519")
    baseline = cost("bench", "x25519")
    with tempfile.TemporaryDirectory() as name:
        source, page, export = (Path(name, file) for file in ("stalls.s", "page.html", "export.json"))
        source.write_text(_STALLING)
        longest = source, "--call", "f", "--arg", LONGEST_TRACE // 5 - 1
        rows: dict[str, Callable[[], Cost]] = {
            "bench x25519": lambda: baseline,
            "prove x25519": lambda: cost("prove", "x25519"),
            "view of an X25519": lambda: cost("view", *_X25519, "-o", page),
            "a step back at its end": step_back,
            "the longest Perfetto export": lambda: cost("run", *longest, "--perfetto", export),
        }
        print(f"{'':<28}{'CPU s':>8}{'ratio':>8}{'MB':>6}{'ratio':>7}")
        for title, measure in rows.items():
            seconds, megabytes = measure()
            ratios = seconds / baseline.seconds, megabytes / baseline.megabytes
            print(f"{title:<28}{seconds:8.2f}{ratios[0]:8.2f}{megabytes:6.0f}{ratios[1]:7.1f}", flush=True)


if __name__ == "__main__":
    main()
