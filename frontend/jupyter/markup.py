"""HTML without scripts, style sheets or colours, so that it survives any theme and GitHub's sanitiser."""

from __future__ import annotations

import html
from collections.abc import Sequence

from spulab.support.errors import counted, shorten

MOST_ROWS = 32
_MOST_LINES = 200
_LONGEST_TEXT = 100


class Html(str):
    """Markup that is ready. Any other string is escaped."""


def escaped(content: str) -> Html:
    return content if isinstance(content, Html) else Html(html.escape(content))


def code(text: str) -> Html:
    """Users' text always goes in `<code>`, where MathJax does not take `$3,$4` for a formula."""
    shown = html.escape(shorten(text, _LONGEST_TEXT))
    return Html(f'<code style="background:none;white-space:pre;padding:0">{shown}</code>')


def paragraph(*parts: str) -> Html:
    return Html(f"<p>{''.join(map(escaped, parts))}</p>")


def preformatted(text: str) -> Html:
    lines = text.splitlines()
    shown = [shorten(line.expandtabs(), 2 * _LONGEST_TEXT) for line in lines[:_MOST_LINES]]
    shown += [f"... and {counted(len(lines) - _MOST_LINES, 'more line')}"] * (len(lines) > _MOST_LINES)
    return Html("<pre>" + html.escape("\n".join(shown)) + "</pre>")


def table(header: Sequence[str], rows: Sequence[Sequence[str | float]], *, total: int | None = None) -> Html:
    """The first rows, of `total` if the caller has cut them already. Numbers stand to the right."""
    if not rows:
        return Html("")
    numeric = [any(not isinstance(row[n], str) for row in rows) for n in range(len(header))]

    def line(tag: str, cells: Sequence[str | float]) -> str:
        return "".join(
            f'<{tag} style="text-align:{"right" if right else "left"};padding:0.15em 0.7em">'
            f"{escaped(cell if isinstance(cell, str) else number(cell))}</{tag}>"
            for cell, right in zip(cells, numeric, strict=True)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows[:MOST_ROWS])
    if (left_out := (total or len(rows)) - MOST_ROWS) > 0:
        more = f"... and {counted(left_out, 'more row')}"
        body += f'<tr><td colspan="{len(header)}" style="text-align:left">{more}</td></tr>'
    head = f"<thead><tr>{line('th', header)}</tr></thead>"
    return Html(f'<table style="margin:0.5em 0">{head}<tbody>{body}</tbody></table>')


def folded(title: str, content: Html, *, is_open: bool = False) -> Html:
    summary = f'<summary style="cursor:pointer">{escaped(title)}</summary>'
    return Html(f"<details{' open' * is_open}>{summary}{content}</details>" if content else "")


def section(*parts: Html) -> Html:
    return Html(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')


def number(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")
