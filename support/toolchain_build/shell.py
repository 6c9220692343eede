"""Runs the build's commands, with their output in a log and their progress on the screen."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

from spulab.support.errors import SpuError


class Shell:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.log = prefix / "build.log"
        self.status = ""

    def run(self, folder: Path, *command: str | Path) -> None:
        # The variables of a make that started us would reach every nested make.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        environment["PATH"] = f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        started = time.monotonic()
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            while not _has_ended(process, 1 if sys.stdout.isatty() else 60):
                lines = self.log.read_bytes().count(b"\n")
                self.show(
                    f"{Path(command[0]).name}: {time.monotonic() - started:.0f} s, {lines} lines of log"
                )
        if process.returncode:
            tail = self.log.read_text(errors="replace").splitlines()[-30:]
            raise SpuError(f"{self.status} failed; the whole log is {self.log}", notes=tuple(tail))

    def show(self, detail: str, *, last: bool = False) -> None:
        in_place = sys.stdout.isatty()
        start, end = "\r\x1b[K" if in_place else "", "" if in_place and not last else "\n"
        print(f"{start}{self.status} ... {detail}", end=end, flush=True)


def _has_ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
