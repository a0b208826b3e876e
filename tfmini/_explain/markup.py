"""HTML with no scripts and no colours of its own for text, so that it suits any theme."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

_STYLE = """
.tfmini{font:12px/1.45 ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;margin:4px 0 10px;
overflow-x:auto}
.tfmini .dim{opacity:.7}
.tfmini .size{padding:1px 6px;margin-right:3px;border-radius:4px;background:#8883}
.tfmini .open,.tfmini tr td.open{background:#e8912d55}
.tfmini .slices{display:flex;flex-wrap:wrap;gap:2px 14px;align-items:center}
.tfmini table{border-collapse:collapse;border:0;margin:4px 0 0;width:auto;table-layout:auto;
font:inherit;color:inherit}
.tfmini table tbody tr:nth-child(n){background:none;border:0}
.tfmini table td,.tfmini table th{padding:1px 8px;border:0;text-align:left;white-space:pre;
max-width:none}
.tfmini table.grid td{padding:1px 5px;text-align:right;border:1px solid #8883}
.tfmini table.report th:last-child{width:100%}
.tfmini table td.piece{background:#3b8eea33}
.tfmini .error{margin:6px 0;padding:4px 8px;white-space:pre-wrap;border-left:3px solid #e5484d}
""".replace("\n", "")


class Markup(str):
    """Text that is HTML already. Everything else is escaped."""


def joined(parts: Iterable[object], between: str = "") -> Markup:
    return Markup(between.join(p if isinstance(p, Markup) else escape(str(p)) for p in parts))


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. `kind` stands for the attribute `class`, and empty attributes are left out."""
    named = {"class" if key == "kind" else key: v for key, v in attributes.items() if v}
    written = "".join(f' {key}="{escape(str(value))}"' for key, value in named.items())
    return Markup(f"<{name}{written}>{joined(children)}</{name}>")


def dim(text: object) -> Markup:
    return tag("span", text, kind="dim")


def table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> Markup:
    lines = [tag("tr", *[tag("td", cell) for cell in row]) for row in rows]
    return tag("table", tag("tr", *[tag("th", title) for title in head]), *lines)


def page(*children: object) -> str:
    return f"<style>{_STYLE}</style>" + tag("div", *children, kind="tfmini")
