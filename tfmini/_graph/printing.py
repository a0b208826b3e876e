"""tf.print."""

from __future__ import annotations

import logging
import pprint
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.op import Array, Op
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._graph.v1.graph import Operation, last_operation

_HOLE = "\0"  # which repr escapes, so that no other text holds it
_ESCAPES = {i: f"\\{i:03o}" for i in (*range(32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip("\n\r\t\"'\\", "nrt\"'\\")
}


class _Hole:
    """Stands for a tensor while a structure is laid out, and is as wide as TensorFlow's."""

    def __repr__(self) -> str:
        return _HOLE * 4


def _text(item: Any) -> str:
    return item.decode(errors="backslashreplace")


def _element(item: object) -> str:
    if isinstance(item, bytes):
        return f'"{_text(item).translate(_ESCAPES)}"'
    if not isinstance(item, np.generic):
        return "?"
    if item.dtype.kind in "biu":
        return str(int(item))
    if item.dtype.kind == "c":
        return f"({_element(item.real)},{_element(item.imag)})"
    kind, short, exact = (np.float64, 15, 17) if item.itemsize == 8 else (np.float32, 6, 9)
    text = f"{float(item):.{short}g}"
    return text if kind(text) == kind(item) else f"{float(item):.{exact}g}"


def summary(array: Array, edge: int, depth: int = 1) -> str:
    """The first and last `edge` entries along each axis."""
    if not isinstance(array, np.ndarray):
        return _element(array)
    count = len(array)
    shown = range(count) if edge < 0 or count <= 2 * edge else [*range(edge), None]
    shown = [*shown, *range(count - edge, count)] if None in shown else shown
    between = "\n" * (array.ndim - 1) + " " * depth if array.ndim > 1 else " "
    entries = ["..." if i is None else summary(array[i], edge, depth + 1) for i in shown]
    return f"[{between.join(entries)}]"


def _writer(stream: object) -> Callable[[str], Any]:
    if isinstance(stream, str) and stream.startswith("file://"):

        def append(text: str) -> None:
            with open(stream.removeprefix("file://"), "a", encoding="utf-8") as file:
                file.write(text)

        return append
    if stream in (logging.info, logging.warning, logging.error):
        return lambda text: stream("%s", text.removesuffix("\n"))
    for name in ("stderr", "stdout"):
        if stream in (getattr(sys, name), getattr(sys, f"__{name}__")):
            # Notebooks and tests replace these, so look them up at each run.
            return lambda text: (getattr(sys, name).write(text), getattr(sys, name).flush())
    raise ArgumentError(
        f"print: `output_stream` is {brief(stream)}, but must be sys.stdout, sys.stderr, "
        "logging.info, logging.warning, logging.error or 'file://' and a path."
    )


def _show(
    *arrays: Array, parts: tuple[str, ...], edge: int, bare: tuple[int, ...], write: Any
) -> list[Any]:
    texts = [
        _text(a[()])
        if at in bare and not a.ndim and isinstance(a[()], bytes)
        else summary(a[()], edge)
        for at, a in enumerate(arrays)
    ]
    write("".join(part + text for part, text in zip(parts, [*texts, ""])))
    return []


_PRINT = Op(
    "print",
    {"*inputs": EACH},
    lambda *_, **__: [],
    lambda xp, *arrays, **attrs: _show(*arrays, **attrs),
    runs_on="host",
    effect=True,
    run=lambda values, attrs: _show(*[v.key and v.numpy() for v in values], **attrs),
)


def print_(
    *inputs: object,
    output_stream: object = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation | None:
    """Write tensors and Python values, by default to sys.stderr, each time the graph runs.

    Along each axis it shows the first and last `summarize` entries, or with -1 all of them.

    >>> import sys
    >>> tf.function(lambda x: tf.print("x:", x, output_stream=sys.stdout))(tf.range(10))
    x: [0 1 2 ... 7 8 9]
    """
    tensors: list[Tensor] = []
    layouts, unquoted = [], set()

    def hole(leaf: object) -> Any:
        if hasattr(leaf, "ragged_rank"):
            from tfmini._graph import formatting

            leaf = formatting.format("{}", leaf, summarize=3 if summarize is None else summarize)
            unquoted.add(len(tensors))
        if isinstance(leaf, Composite):
            return _composite(leaf, hole)
        if not converts_to_tensor(leaf):
            return leaf
        tensors.append(as_tensor(leaf))
        return _Hole()

    for item in inputs:
        holed = nest.map_structure(hole, item)
        layouts.append([item] if isinstance(item, str) else pprint.pformat(holed).split(_HOLE * 4))
    parts = [""]
    for position, (first, *rest) in enumerate(layouts):
        parts[-1] += sep * bool(position) + first
        parts += rest
    parts[-1] += end
    _PRINT(
        *tensors,
        parts=tuple(parts),
        edge=3 if summarize is None else int(summarize),
        bare=(0,) if len(inputs) == 1 and converts_to_tensor(inputs[0]) else tuple(unquoted),
        write=_writer(sys.stderr if output_stream is None else output_stream),
    )
    return context.graph and last_operation(name)


def _composite(item: Composite, hole: Callable[[Any], Any]) -> Any:
    fields = item._printed()
    if fields is None:
        raise ArgumentError(f"print: cannot show a {type(item).__name__}. Print its tensors.")
    text = ", ".join(f"{name}={hole(value)!r}" for name, value in fields.items())
    return type("Layout", (), {"__repr__": lambda _: f"'{type(item).__name__}({text})'"})()
