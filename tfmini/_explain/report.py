"""What tf.explain returns, as a table for a terminal and as HTML for a notebook."""

from __future__ import annotations

import collections
import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfmini._explain import markup
from tfmini._explain.markup import dim, tag
from tfmini._explain.rows import Row
from tfmini._graph.plan.history import Change

_TITLES = ("line", "op", "dtype", "static shape", "run-time shape", "note")
_MOST_CHANGES = 4  # shown for each cause


class Part(NamedTuple):
    """A piece of the graph: what runs it, and why it is cut from the one before."""

    engine: str
    why: str


class _Banner(NamedTuple):
    kind: str
    text: str


@dataclass(repr=False)
class Report:
    """A function's rows and pieces, the error that stops it if any, and what made it retrace."""

    name: str
    rows: Sequence[Row]
    pieces: Sequence[Part]
    error: Exception | None = None
    retraces: Sequence[Change] = ()
    recompiles: Sequence[Change] = ()

    def _headline(self) -> str:
        if self.error is not None:
            return "fails for these arguments" if self.pieces else "fails while it is traced"
        if len(self.pieces) > 1:
            return f"{len(self.pieces)} pieces"
        return f"one piece, {self.pieces[0].engine}" if self.pieces else "nothing to compute"

    def _columns(self) -> list[int]:
        runs = any(row.runtime_shape for row in self.rows)
        return [at for at, title in enumerate(_TITLES) if runs or title != "run-time shape"]

    def _piece_title(self, piece: int) -> str:
        engine, why = self.pieces[piece]
        title = f"piece {piece + 1}, {engine}"
        # One that only takes up again after a step on the host has that step's reason.
        resumes = piece and why == self.pieces[piece - 1].why
        if not why or (resumes and ("XLA" in engine or "compute" in engine)):
            return title
        return f"{title}. Cut because {why}." if piece else f"{title}: {why}."

    def _lines(self) -> Iterator[_Banner | list[str]]:
        """Rows as cells, under a banner for each piece and for each line of source."""
        piece = source = None
        columns = self._columns()
        several_files = len({row.source.file for row in self.rows if row.source}) > 1
        for row in self.rows:
            if len(self.pieces) > 1 and row.piece is not None and row.piece != piece:
                piece, source = row.piece, None
                yield _Banner("piece", self._piece_title(piece))
            line = ""
            if row.source and row.source != source:
                source = row.source
                where = f"  ({os.path.basename(source.file)})" * several_files
                if source.text or where:
                    code = "  " * row.depth + source.text
                    yield _Banner("source", f"{source.line:>4}  {code}{where}")
                else:
                    line = f"{source.line:>4}"
            op = "  " * (row.depth + bool(row.source)) + row.op
            cells = [line, op, row.dtype, row.static_shape, row.runtime_shape, row.note]
            yield [cells[at] for at in columns]

    def _causes(self) -> Iterator[str]:
        for verb, changes in (("Retraced", self.retraces), ("Recompiled", self.recompiles)):
            grouped = collections.defaultdict(list)
            for change in changes:
                grouped[change.subject].append(change)
            for subject, mine in grouped.items():
                first, *rest = mine[-_MOST_CHANGES:]
                later = "".join(f", then {change.new}" for change in rest if change.new)
                cure = f" {mine[-1].cure}" if rest or verb == "Retraced" else ""
                yield f"{verb} because {first if first.old else subject}{later}.{cure}"

    def _error_text(self) -> str:
        return f"{type(self.error).__name__}: {self.error}"

    def __repr__(self) -> str:
        lines = [[_TITLES[at] for at in self._columns()], *self._lines()]
        rows = [line for line in lines if not isinstance(line, _Banner)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        room = max(shutil.get_terminal_size((100, 0)).columns, 60)
        text = [f"{self.name}: {self._headline()}", ""]
        for line in lines:
            if isinstance(line, _Banner):
                text.append(f"---- {line.text}" if line.kind == "piece" else line.text)
                continue
            start = "  ".join(map(str.ljust, line[:-1], widths)) + "  "
            notes = textwrap.wrap(line[-1], max(room - len(start), 30)) or [""]
            text.append((start + f"\n{' ' * len(start)}".join(notes)).rstrip())
        text += ["", self._error_text()] if self.error is not None else []
        causes = [textwrap.fill(cause, room, subsequent_indent="  ") for cause in self._causes()]
        return "\n".join([*text, "", *causes] if causes else text)

    def _repr_html_(self) -> str:
        titles = [_TITLES[at] for at in self._columns()]
        rows = [tag("tr", *[tag("th", title) for title in titles])]
        for line in self._lines():
            if not isinstance(line, _Banner):
                marks = ["open" * ("unknown from here" in cell) for cell in line]
                cells = [tag("td", cell, kind=mark) for cell, mark in zip(line, marks)]
            elif line.kind == "piece":
                cells = [tag("td", line.text, kind="piece", colspan=len(titles))]
            else:
                number, code = line.text[:4], line.text[6:]
                cells = [tag("td", dim(number)), tag("td", dim(code), colspan=len(titles) - 1)]
            rows.append(tag("tr", *cells))
        return markup.page(
            tag("div", tag("b", self.name), " ", dim(self._headline())),
            tag("table", *rows, kind="report"),
            "" if self.error is None else tag("div", self._error_text(), kind="error"),
            *[tag("div", cause) for cause in self._causes()],
        )
