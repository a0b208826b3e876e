"""The text of tensors: tf.print writes it, and tf.strings.format makes it a tensor."""

from __future__ import annotations

import logging
import pprint
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import EACH, string
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Value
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


def _entries(show: Callable[[int], str], places: range, edge: int) -> list[str]:
    if edge < 0 or len(places) <= 2 * edge:
        return [*map(show, places)]
    return [*map(show, places[:edge]), "...", *map(show, places[len(places) - edge :])]


def summary(array: Array, edge: int, depth: int = 1) -> str:
    """The first and last `edge` entries along each axis."""
    if not isinstance(array, np.ndarray):
        return _element(array)
    between = "\n" * (array.ndim - 1) + " " * depth if array.ndim > 1 else " "
    entries = _entries(lambda i: summary(array[i], edge, depth + 1), range(len(array)), edge)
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


def _filled(parts: Sequence[str], texts: Sequence[str]) -> str:
    return "".join(part + text for part, text in zip(parts, [*texts, ""]))


def _show(xp: Namespace, *arrays: Array, edge: int, bare: tuple[int, ...], **attrs: Any) -> Any:
    texts = [
        _text(item) if at in bare and isinstance(item, bytes) else summary(item, edge)
        for at, item in enumerate(array[()] for array in arrays)
    ]
    attrs["write"](_filled(attrs["parts"], texts))
    return []


_PRINT = Op(
    "print",
    {"*inputs": EACH},
    lambda *_, **__: [],
    _show,
    runs_on="host",
    effect=True,
    run=lambda values, attrs: _show(np, *[v.key and v.numpy() for v in values], **attrs),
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
    layouts, unquoted, edge = [], set(), 3 if summarize is None else int(summarize)

    def hole(leaf: object) -> Any:
        if hasattr(leaf, "ragged_rank"):
            leaf = format("{}", leaf, summarize=edge)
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
    bare = (0,) if len(inputs) == 1 and converts_to_tensor(inputs[0]) else tuple(unquoted)
    write = _writer(sys.stderr if output_stream is None else output_stream)
    _PRINT(*tensors, parts=tuple(parts), edge=edge, bare=bare, write=write)
    return context.graph and last_operation(name)


def _composite(item: Composite, hole: Callable[[Any], Any]) -> Any:
    fields = item._printed()
    if fields is None:
        raise ArgumentError(f"print: cannot show a {type(item).__name__}. Print its tensors.")
    text = ", ".join(f"{name}={hole(value)!r}" for name, value in fields.items())
    return type("Layout", (), {"__repr__": lambda _: f"'{type(item).__name__}({text})'"})()


def _ragged(flat: Array, levels: list[Array], start: int, stop: int, edge: int) -> str:
    def item(i: int) -> str:
        if levels:
            return _ragged(flat, levels[1:], levels[0][i], levels[0][i + 1], edge)
        if isinstance(flat[i], np.ndarray):
            return _ragged(flat[i], [], 0, len(flat[i]), edge)
        return summary(flat[i], edge).replace('"', "'")

    return f"[{', '.join(_entries(item, range(start, stop), edge))}]"


def _kernel(
    xp: Namespace, *arrays: Array, parts: tuple[str, ...], depths: tuple[int, ...], edge: int
) -> bytes:
    given, texts = iter(arrays), []
    for depth in depths:
        flat, levels = next(given), [next(given) for _ in range(depth)]
        if levels:
            texts.append(_ragged(flat, levels, 0, len(levels[0]) - 1, edge))
        else:
            texts.append(summary(flat[()], edge))
    return _filled(parts, texts).encode()


_FORMAT = Op(
    "format",
    {"*inputs": EACH},
    lambda *_, **__: Value(string, ()),
    _kernel,
    runs_on="host",
    id="string_format",
)


@dispatchable
def format(
    template: str,
    inputs: object,
    placeholder: str = "{}",
    summarize: int = 3,
    name: str | None = None,
) -> Tensor:
    """`template` with a tensor in each placeholder, showing `summarize` entries at each end.

    >>> tf.strings.format("x is {}", tf.range(10)).numpy()
    b'x is [0 1 2 ... 7 8 9]'
    """
    items, parts = nest.listed(inputs), tuple(template.split(placeholder))
    if len(parts) != len(items) + 1:
        raise ArgumentError(
            f"format: `template` has {len(parts) - 1} of {placeholder!r} for {len(items)} `inputs`."
        )
    depths = tuple(getattr(item, "ragged_rank", 0) for item in items)
    tensors = [x for item, k in zip(items, depths) for x in (item._components() if k else [item])]
    return _FORMAT(*tensors, parts=parts, depths=depths, edge=int(summarize))
