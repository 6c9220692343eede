"""Runs the examples of the README and of docs/, each page from top to bottom in a scratch folder.

- A block after a line "`name`:" is written to that file.
- In a `console` block each `$` line is run by the shell, and the lines after it must occur in its output,
  in that order. `...` stands for anything, and spacing is ignored. It must exit with 0, unless it ends
  in a comment such as `# exits with 1`.
- `python` blocks run in one namespace; with `>>>` they are doctests.
- A block after a line `<!-- needs spu-gcc -->` runs only with the toolchain's tests. Other blocks never run.
"""

import doctest
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_TOOLCHAIN = "<!-- needs spu-gcc -->"
BLOCK = re.compile(rf"^(?:`([\w./-]+)`:\n\n|({NEEDS_TOOLCHAIN})\n+)?```(\w*)\n(.*?)^```", re.S | re.M)


def cases():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if re.search(r"^```(console|python)$", text, re.M):
            yield pytest.param(page, False, id=page.name)
        if NEEDS_TOOLCHAIN in text:
            yield pytest.param(page, True, id=f"{page.name} with spu-gcc", marks=pytest.mark.toolchain)


def run_console(text):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        done = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = done.stdout.decode()
        status = re.search(r"# exits with (\d+)$", command)
        assert done.returncode == (int(status[1]) if status else 0), f"$ {command}\n{output}"
        assert "Traceback" not in output, f"$ {command}\n{output}"
        rest = "".join(output.split())
        for part in re.split(r"\n|\.\.\.", shown):
            assert "".join(part.split()) in rest, f"$ {command}\nlacks: {part}\n{output}"
            rest = rest.split("".join(part.split()), 1)[1] if part.strip() else rest


def run_python(text, namespace, name):
    if ">>>" not in text:
        exec(compile(text, name, "exec"), namespace)
        return
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    assert runner.run(test, clear_globs=False).failed == 0
    namespace.update(test.globs)


@pytest.mark.parametrize(("page", "with_toolchain"), list(cases()))
@pytest.mark.long
def test_the_examples_do_what_the_page_says(page, with_toolchain, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for name in [name for name in os.environ if name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    namespace = {"__name__": "example"}
    for file, needs_toolchain, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif needs_toolchain and not with_toolchain:
            continue
        elif language == "console":
            run_console(text)
        elif language == "python":
            run_python(text, namespace, page.name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], heading
