"""Tensors, variables, shapes, specs, modules and datasets in a notebook."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from tfmini._core import interop, nest
from tfmini._core.context import context, init_scope
from tfmini._core.errors import brief
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import unwatched
from tfmini._core.values import Concrete
from tfmini._explain.markup import Markup, dim, joined, page, table, tag
from tfmini._ops.variables import Variable
from tfmini._training.module import PLAIN, Module

_ROWS, _COLUMNS, _SLICES, _ENTRIES, _CHARACTERS = 10, 12, 6, 60, 20  # the most that are shown
_BLUE, _ORANGE = "3b8eea", "e8912d"  # translucent, so that text stays legible in any theme


def render(thing: Any) -> str | None:
    """HTML for `thing`, or None to leave it to repr."""
    if isinstance(thing, Variable):
        value = thing._cell.value if context.graph is None else thing._cell
        return _tensor(thing, value, f"Variable {thing.name}", "" if thing.trainable else "frozen")
    if isinstance(thing, Tensor):
        return _tensor(thing, thing._value, "Tensor") if hasattr(thing._value, "dtype") else None
    if isinstance(thing, TensorShape):
        return page(_head("TensorShape", _sizes(thing._sizes)))
    if isinstance(thing, TensorSpec):
        return page(_head("TensorSpec", thing.dtype.name, _sizes(thing._written()), thing.name))
    if hasattr(type(thing), "nested_row_splits"):
        return _ragged(thing)
    return _module(thing) if isinstance(thing, Module) else _dataset(thing)


def _head(title: str, *facts: object) -> Markup:
    return tag("div", joined([tag("b", title), *filter(None, facts)], " "))


def _sizes(sizes: tuple[Any, ...] | None) -> Markup:
    if not sizes:
        return tag("span", "unknown rank", kind="size open") if sizes is None else dim("scalar")
    return joined(tag("span", n, kind="size" if isinstance(n, int) else "size open") for n in sizes)


def _tensor(tensor: Any, value: Any, title: str, remark: str = "") -> str:
    facts = title, tensor.dtype.name, f"shape={tensor.shape}"
    if not isinstance(value, Concrete) or interop.is_tracer(value):
        return page(_head(*facts, dim("traced, with no value yet")))
    device = dim(tensor.device.rpartition("device:")[2])
    return page(_head(*facts, device, remark and dim(remark)), _slices(value))


def _ragged(x: Any) -> str:
    """A line for each innermost row, after its indices."""
    facts = "RaggedTensor", x.dtype.name, f"shape={x.shape}"
    parts = [part._value for part in x._components()]
    if not all(isinstance(part, Concrete) and not interop.is_tracer(part) for part in parts):
        return page(_head(*facts, dim("traced, with no value yet")))
    flat, *outer, splits = (part.numpy() for part in parts)
    count, rows, labels = len(splits) - 1, [], []
    for row in _picks(count, _ROWS):
        items = flat[splits[row] : splits[row + 1]].ravel()
        rows.append((items[_picks(len(items), _COLUMNS)], len(items)))
        index = [row]
        for level in reversed(outer):
            owner = int(level.searchsorted(index[0], "right")) - 1
            index[:1] = owner, index[0] - int(level[owner])
        labels.append(tag("td", dim(index)))
    if not rows:
        return page(_head(*facts), dim("no rows"))
    shades = iter(_shades(np.concatenate([shown for shown, _ in rows])))
    lines = [tag("tr", label, *_cells(x, n, shades)) for label, (x, n) in zip(labels, rows)]
    grid = tag("table", *_elided(lines, count, tag("tr", tag("td", "⋮"))), kind="grid")
    return page(_head(*facts), grid)


def _cells(shown: np.ndarray, length: int, shades: Iterator[str]) -> list[Markup]:
    return _elided([tag("td", _text(x), style=next(shades)) for x in shown], length, tag("td", "⋯"))


def _picks(size: int, most: int) -> list[int]:
    """Every position, or those at both ends."""
    edge = most // 2 - 1
    return [*range(size)] if size <= most else [*range(edge), *range(size - edge, size)]


def _fetch(value: Concrete, slices: list[int], rows: list[int], columns: list[int]) -> np.ndarray:
    """The elements that are shown. The others are not read, nor copied from their device."""
    device = value.buffer.device
    with jax.enable_x64(True):
        whole = value.numpy() if device is None or device.type == "CPU" else interop.to_jax(value)
        whole = whole.reshape((1,) * (2 - whole.ndim) + whole.shape)
        leading = [np.unravel_index(each, whole.shape[:-2]) for each in slices]
        return np.array([np.asarray(whole[at][np.ix_(rows, columns)]) for at in leading])


def _slices(value: Concrete) -> Markup:
    if 0 in value.shape:
        return dim("no elements")
    *leading, height, width = (1,) * (2 - len(value.shape)) + value.shape
    slices = _picks(math.prod(leading), _SLICES)
    rows, columns = _picks(height, _ROWS), _picks(width, _COLUMNS * (2 if height == 1 else 1))
    data = _fetch(value, slices, rows, columns)
    shades, grids = _shades(data).flat, []
    for each, matrix in zip(slices, data):
        lines = [tag("tr", *_cells(row, width, shades)) for row in matrix]
        gap = tag("tr", *[tag("td", "⋮")] * (len(columns) + (len(columns) < width)))
        index = "".join(f"{n}, " for n in np.unravel_index(each, leading))
        label = dim(f"[{index}:, :]") if leading else ""
        grids.append(tag("div", label, tag("table", *_elided(lines, height, gap), kind="grid")))
    more = dim(f"⋯ {math.prod(leading) - len(slices):,} more ⋯")
    return tag("div", *_elided(grids, math.prod(leading), more), kind="slices")


def _elided(shown: list[Markup], size: int, gap: Markup) -> list[Markup]:
    half = len(shown) // 2
    return shown if len(shown) == size else [*shown[:half], gap, *shown[half:]]


@np.errstate(all="ignore")
def _shades(data: np.ndarray) -> np.ndarray:
    """A style for each element. It follows the value, so an element that moves keeps its shade."""
    styles = np.full(data.shape, "", object)
    if data.dtype.hasobject:
        return styles
    numbers = (np.abs(data) if data.dtype.kind == "c" else data).astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    base = low if 0 < low < high else high if low < high < 0 else 0.0
    depths = np.abs(numbers - base) / (max(high - base, base - low) or 1.0)
    for at, depth in np.ndenumerate(depths):
        colour = "e5484d99"
        if np.isfinite(depth):
            colour = f"{_ORANGE if numbers[at] < 0 else _BLUE}{round(depth * 170):02x}"
        styles[at] = f"background:#{colour}"
    return styles


def _text(element: Any) -> str:
    if isinstance(element, bytes):
        text = repr(element[:_CHARACTERS])
        return text + "…" * (len(element) > _CHARACTERS)
    if isinstance(element, np.bool_ | np.integer):
        return str(element)
    if not isinstance(element, np.generic):
        return brief(element)
    return format(complex(element) if np.iscomplexobj(element) else float(element), ".4g")


def _entries(item: Any) -> list[tuple[str, Any]]:
    if isinstance(item, Module):
        return [(f".{name}", part) for name, part in vars(item).items()]
    if isinstance(item, Mapping):
        return [(f"[{brief(key)}]", part) for key, part in item.items() if type(part) not in PLAIN]
    if isinstance(item, list | tuple):
        return [(f"[{at}]", part) for at, part in enumerate(item) if type(part) not in PLAIN]
    return []


def _paths(root: Any) -> Iterator[tuple[str, Any]]:
    """Everything below `root`, with the Python expression that reaches it."""
    pending, seen = [("", root)], {}
    while pending:
        path, item = pending.pop()
        item = unwatched(item)
        may_recur = nest.is_nested(item) or isinstance(item, Module | Variable)
        if id(item) not in seen or not may_recur:
            seen[id(item)] = item
            yield path, item
            pending += [(path + step, part) for step, part in reversed(_entries(item))]


def _listing(head: list[str], rows: list[list[Any]]) -> Markup:
    more = [[dim(f"⋯ {len(rows) - _ENTRIES:,} more")]] if len(rows) > _ENTRIES else []
    return table(head, rows[:_ENTRIES] + more) if rows else Markup()


def _module(module: Module) -> str:
    rows, total = [], 0
    for path, item in _paths(module):
        if isinstance(item, Variable):
            count = math.prod(item._cell.value.shape)
            total += count
            sizes, frozen = _sizes(item.shape._sizes), "" if item.trainable else dim("frozen")
            rows.append([path[1:], item.dtype.name, sizes, f"{count:,}", frozen])
        elif isinstance(item, Module) and path:
            rows.append([path[1:], dim(type(item).__name__), "", "", ""])
    head = _head(type(module).__name__, getattr(module, "_name", ""), dim(f"{total:,} parameters"))
    return page(head, _listing(["attribute", "dtype", "shape", "parameters", ""], rows))


def _dataset(dataset: Any) -> str:
    """Its specs and its length. No element is read."""
    with init_scope():
        count = int(dataset.cardinality())
    length = {-1: "endless", -2: "length unknown", 1: "1 element"}.get(count, f"{count:,} elements")
    rows = [
        [f"element{path}", item.dtype.name, _sizes(item._written())]
        if isinstance(item, TensorSpec)
        else [f"element{path}", "", brief(item)]
        for path, item in _paths(dataset.element_spec)
        if not nest.is_nested(item)
    ]
    return page(_head("Dataset", dim(length)), _listing(["", "dtype", "shape"], rows))
