"""Marks students' answers to "the largest word", and writes a table for a spreadsheet.

    python examples/mark.py answers/ marks.csv

`answers/` has a folder for each student, with an `answer.s` that defines `largest(quadwords, count)`: the
largest of their preferred words, unsigned. For another exercise, change `cycles_of` and `POINTS`.
"""

from __future__ import annotations

import argparse
import csv
import io
import struct
import sys
from pathlib import Path
from random import Random

import spulab
from spulab.exercises import NotYet, call, expect, load_answer

POINTS = {600: 3, 1200: 2}
"""For at most so many cycles. Any other right answer gets one point."""


def cycles_of(program: spulab.Program) -> int:
    """Those of the last row. Raises NotYet for a wrong answer."""
    for numbers in [7], [1, 2**31, 3], Random(0).sample(range(2**32), 64):
        row = b"".join(struct.pack(">I12x", number) for number in numbers)
        run = call(program, row, len(numbers), function="largest")
        expect(f"The largest of {len(numbers)} numbers", [run.value], [max(numbers)])
    return run.cycles


def mark(folder: Path) -> tuple[str, int, int | str, str]:
    try:
        cycles = cycles_of(load_answer(folder / "answer.s"))
    except (NotYet, spulab.SpuError) as fault:
        return as_text(folder.name), 0, "", as_text(str(fault))
    points = max((points for most, points in POINTS.items() if cycles <= most), default=1)
    return as_text(folder.name), points, cycles, "right"


def as_text(text: str) -> str:
    """On one line, and with an apostrophe unless it starts with a letter: `=` would start a formula."""
    line = " ".join(text.split())
    return line if line[:1].isalpha() else f"'{line}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("answers", type=Path)
    parser.add_argument("table", type=Path)
    options = parser.parse_args()
    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("student", "points", "cycles", "reason"))
    try:
        writer.writerows(mark(folder) for folder in sorted(options.answers.iterdir()) if folder.is_dir())
        draft = options.table.with_name(f".{options.table.name}.new")
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
        draft.write_bytes(table.getvalue().encode("utf-8-sig", "replace"))
        draft.replace(options.table)
    except OSError as error:
        sys.exit(f"{error.filename}: error: {error.strerror}")


if __name__ == "__main__":
    main()
