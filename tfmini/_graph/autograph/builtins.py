"""Python's built-in functions on traced tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from tfmini._core import dtypes
from tfmini._core.context import context
from tfmini._core.convert import as_tensors
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Tensor
from tfmini._graph.autograph.branching import if_else, is_traced
from tfmini._graph.autograph.looping import Rows, rows_of
from tfmini._graph.control.loops import fold
from tfmini._graph.control.tensor_array import TensorArray
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, shape
from tfmini._ops.debugging.assertions import Assert
from tfmini._ops.math.elementwise import maximum, minimum
from tfmini._ops.math.reductions import reduce_all, reduce_any, reduce_max, reduce_min
from tfmini._ops.math.sorting import sort


def _len(x: Any, /) -> Any:
    if isinstance(x, TensorArray):
        return x.size()
    if is_traced(x) and x.shape.rank != 0 and x.shape[0] is None:
        return shape(x)[0]
    return x._traced_len() if _is_dataset(x) else len(x)


def _range(*bounds: Any) -> Any:
    if not any(map(is_traced, bounds)) or len(bounds) > 3:
        return range(*bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, stop, step = as_tensors("range", start=start, stop=stop, step=step)
    # Python's is empty where tf.range would raise.
    return create.range(start, select(step > 0, maximum(start, stop), minimum(start, stop)), step)


def _is_dataset(x: object) -> bool:
    return context.graph is not None and hasattr(x, "__tf_for__") and hasattr(x, "enumerate")


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if _is_dataset(iterable):
        return iterable.enumerate(start)
    if (rows := rows_of(iterable)) is None:
        return enumerate(iterable, start)
    dtype = start.dtype if is_traced(start) else dtypes.int32
    python = functools.partial(enumerate, rows, start)
    return Rows(rows.count, lambda step: (cast(step, dtype) + start, rows.at(step)), python)


def _zip(*iterables: Any, strict: bool = False) -> Any:
    if iterables and all(map(_is_dataset, iterables)) and not strict:
        return iterables[0].zip(iterables)
    parts: list[Any] = [rows_of(each) for each in iterables]
    if not parts or None in parts:
        return zip(*iterables, strict=strict)

    def count() -> Tensor:
        counts = [part.count() for part in parts]
        for other in counts[1:] if strict else ():
            Assert(other == counts[0], ["zip: the lengths differ:", counts[0], other])
        return functools.reduce(minimum, counts)

    python = functools.partial(zip, *parts, strict=strict)
    return Rows(count, lambda step: tuple(part.at(step) for part in parts), python)


def _number(python: type, dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: object) -> Any:
        if len(args) != 1 or kwargs or not is_traced(args[0]):
            return python(*args, **kwargs)
        if args[0].dtype is dtypes.string:
            raise ArgumentError(f"{python.__name__}: for a traced string use tf.strings.to_number.")
        return cast(args[0], dtype)

    return convert


def _extreme(python: Any, pairwise: Any, reduce: Any) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        if kwargs or not any(map(is_traced, items)):
            return python(*args, **kwargs)
        if len(args) == 1 and items is args:
            return reduce(ensure_shape(args[0], [None]))
        tensors = as_tensors(python.__name__, **{f"item {i}": x for i, x in enumerate(items)})
        return functools.reduce(pairwise, [ensure_shape(x, []) for x in tensors])

    return convert


def _truths(x: Tensor, shape: list[None]) -> Tensor:
    return cast(ensure_shape(x, shape), dtypes.bool)


def _quantifier(python: Any, reduce: Any) -> Callable[[Any], Any]:
    def convert(x: Any, /) -> Any:
        if _is_dataset(x):
            undecided = python(())
            return fold(x, lambda _, item: _truths(item, []), undecided, lambda a: a == undecided)
        return reduce(_truths(x, [None])) if is_traced(x) else python(x)

    return convert


def _sorted(x: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    if key is not None or not is_traced(x):
        return sorted(x, key=key, reverse=reverse)
    return sort(ensure_shape(x, [None]), direction="DESCENDING" if reverse else "ASCENDING")


def _map(function: Any, *iterables: Any, **kwargs: Any) -> Any:
    if kwargs or not iterables or not all(map(_is_dataset, iterables)):
        return map(function, *iterables, **kwargs)
    return _zip(*iterables).map(function)


def _filter(function: Any, iterable: Any, /) -> Any:
    if function is None or not _is_dataset(iterable):
        return filter(function, iterable)
    return iterable.filter(function)


def _next(iterator: Any, /, *default: Any) -> Any:
    traced = context.graph is not None and hasattr(iterator, "__tf_for__")
    if len(default) != 1 or not traced or not isinstance(iterator, Iterator):
        return next(iterator, *default)
    found, element = iterator.__tf_for__()()  # type: ignore[attr-defined]
    return if_else(found, lambda: element, lambda: default[0])


OVERLOADS: dict[int, Callable[..., Any]] = {
    id(len): _len,
    id(range): _range,
    id(enumerate): _enumerate,
    id(zip): _zip,
    id(map): _map,
    id(filter): _filter,
    id(next): _next,
    id(sorted): _sorted,
    id(int): _number(int, dtypes.int32),
    id(float): _number(float, dtypes.float32),
    id(max): _extreme(max, maximum, reduce_max),
    id(min): _extreme(min, minimum, reduce_min),
    id(any): _quantifier(any, reduce_any),
    id(all): _quantifier(all, reduce_all),
}
