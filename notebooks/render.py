"""Runs the course, and writes it as HTML with its pictures.

python notebooks/render.py FOLDER [PART.ipynb ...]
"""

from __future__ import annotations

import html
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from spulab.support.files import write_atomically
from spulab.support.toolchain import find_toolchain

COURSE = Path(__file__).parent


def page(notebook: Any, title: str) -> str:
    # The course has no formula and no widget, so its pages need no script from the network.
    exported, _ = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True).from_notebook_node(
        notebook, {"metadata": {"name": title}}
    )
    text = re.sub(r"<script.*?</script>", "", exported, flags=re.DOTALL)
    text = re.sub(r'<a href="\.\./[^"]*">(.*?)</a>', r"\1", text)  # The manual is not among the pages.
    return re.sub(r'(href="[\w-]+)\.ipynb', r"\1.html", text)


def render(folder: Path, parts: Sequence[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    contents = []
    for part in sorted(parts, key=lambda part: int(part.name.split("-")[0])):
        notebook = nbformat.read(part, 4)
        introduction = notebook.cells[0].source
        title = introduction.splitlines()[0].removeprefix("# ")
        print(title, flush=True)
        if "needs spu-gcc" not in introduction or find_toolchain():
            NotebookClient(notebook, timeout=900, resources={"metadata": {"path": COURSE}}).execute()
        write_atomically(folder / f"{part.stem}.html", page(notebook, title))
        contents.append(f'<p><a href="{part.stem}.html">{html.escape(title)}</a></p>')
    head = '<!doctype html><meta charset="utf-8"><title>The SPU course</title><h1>The SPU course</h1>'
    write_atomically(folder / "index.html", "\n".join([head, *contents]))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    render(Path(sys.argv[1]), [*map(Path, sys.argv[2:])] or [*COURSE.glob("*.ipynb")])
