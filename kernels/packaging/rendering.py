"""The Jinja2 templates that lay out a kernel's files."""

from __future__ import annotations

import functools
import re
import textwrap

import jinja2

_COMMENT_WIDTH = 96


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def _comment_lines(text: str) -> list[str]:
    """Text as lines for the inside of a C comment, which nothing in it can end or continue."""
    text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
    return [
        wrapped.rstrip("\\")
        for line in text.splitlines()
        for wrapped in textwrap.wrap(line, _COMMENT_WIDTH, subsequent_indent=_indent(line)) or [""]
    ]


def _indent(line: str) -> str:
    return "    " if line.startswith(" ") else ""


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spulab.kernels.packaging"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment_lines"] = _comment_lines
    return environment
