"""What the manual shows is promised to users, and public_surface.txt lists it.

A line leaves that file only with an upgrade step in CHANGELOG.md. `python test_public_surface.py` prints
the list as it is now.
"""

import ast
import importlib
import inspect
import json
import re
import textwrap
from pathlib import Path

import typer.main

from spulab.cli import app
from spulab.regression.fixture import SpuFixture

PROMISED = Path(__file__).with_name("public_surface.txt")
ROOT = Path(__file__).parents[2]
MODULES = ("spulab", "spulab.isa", "spulab.kernels", "spulab.exercises")


def words_shown():
    """The words of the code in the manual, and in the course and examples that it sends readers to."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    code = [
        span
        for page in pages
        if page.name != "architecture.md"
        for span in re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL)
    ]
    code += [example.read_text() for example in (ROOT / "examples").glob("*.py")]
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(notebook.read_text())["cells"]
        code += ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    text = "\n".join(code)
    names, calls, options = r"\w+", r"\w+\(", r"(?<![\w-])--?[a-zA-Z][\w-]*"
    return {word for pattern in (names, calls, options) for word in re.findall(pattern, text)}


def arguments(path, function):
    """Each argument's line, with the word that shows it, or None if no call can do without it."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters, 1):
        optional = parameter.default is not parameter.empty
        position = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"argument {place}"
        if not parameter.name.startswith("_") and parameter.kind is not parameter.VAR_KEYWORD:
            yield f"{path} {position} {parameter.name}{'=' * optional}", parameter.name if optional else None


def members(cls):
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("spulab"):
            names |= {*vars(base), *inspect.get_annotations(base)}
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
                stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if stored and ast.unparse(node.value) == "self":
                    names.add(node.attr)
    return {name for name in names if not name.startswith("_")}


def describe(path, thing, shown):
    """The lines for `thing`, its arguments and its members, as far as `shown` accepts their names."""
    yield path
    constructed = (
        inspect.isclass(thing) and inspect.isfunction(thing.__init__) and shown(f"{thing.__name__}(")
    )
    if inspect.isfunction(thing) or constructed:
        yield from (line for line, word in arguments(path, thing) if word is None or shown(word))
    if inspect.isclass(thing):
        for member in filter(shown, members(thing)):
            yield from describe(f"{path}.{member}", getattr(thing, member, None), shown)


def surface(shown):
    lines = set(describe("fixture spu", SpuFixture, shown))
    for module in map(importlib.import_module, MODULES):
        for name in filter(shown, module.__all__):
            lines.update(describe(f"{module.__name__}.{name}", getattr(module, name), shown))
    for name, command in typer.main.get_command(app).commands.items():
        options = [o for p in command.params for o in (*p.opts, *p.secondary_opts) if o.startswith("-")]
        lines.update([f"spulab {name}", *(f"spulab {name} {option}" for option in filter(shown, options))])
    return lines


def shown_surface():
    return surface(words_shown().__contains__)


def test_every_promise_is_kept():
    assert set(PROMISED.read_text().splitlines()) - surface(lambda word: True) == set()


def test_the_promises_are_just_what_the_manual_shows():
    assert shown_surface() == set(PROMISED.read_text().splitlines())


if __name__ == "__main__":
    print("\n".join(sorted(shown_surface())))
