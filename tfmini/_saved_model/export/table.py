"""The table of exporters, by op id, and the words that they are written in.

An exporter takes an op's operands and attributes, and gives its results. It may call `raw`, for one
of TensorFlow's op types, and any of tfmini's functions, whose ops are exported in their turn.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

import tfmini as tf
from tfmini._core.dtypes import EACH, DType, as_dtype
from tfmini._core.errors import UnimplementedError
from tfmini._core.op import Op
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._raw_ops.signatures import signature
from tfmini._raw_ops.table import converted, encoded, entering, numbers, snake_case

Index: TypeAlias = "int | Sequence[int] | Tensor"

_exporters: dict[str, Callable[..., Any]] = {}
WRITERS: dict[str, Callable[..., Any]] = {}  # for ops that hold graphs or state: (writer, node)
REASONS: dict[str, str] = {}  # why an op has no exporter
exports, writes = functools.partial(entering, _exporters), functools.partial(entering, WRITERS)


def export(entries: Mapping[str, str | Callable[..., object]]) -> None:
    """Enter many. A key may hold several ids, and an op type stands for itself."""
    for ids, entry in entries.items():
        exports(*ids.split())(getattr(raw, entry) if isinstance(entry, str) else entry)


def refuse(reasons: Mapping[str, str]) -> None:
    REASONS.update({each: why for why, ids in reasons.items() for each in ids.split(", ")})


def alike(names: str) -> dict[str, str]:
    """Entries for op types such as IsNan, whose ids are spelt alike: is_nan."""
    return {snake_case(name): name for name in names.split()}


def first(x: Tensor, *_: object, **__: object) -> Tensor:
    """The exporter of an op that only checks its operands, as TensorFlow's ops do again."""
    return x


@functools.cache
def exporters() -> Mapping[str, Callable[..., Any]]:
    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    return _exporters


def exporter(op: Op) -> Callable[..., Any] | None:
    found = exporters().get(op.id) or exporters().get(op.name if op.name == "Assert" else "")
    return found or (first if op.id.endswith("_input") and op.kernel is None else None)


def _raw_rule(*_: Value, op_type: str, attrs: Any, **__: object) -> list[Value]:
    declared = signature(op_type)
    return [Value(as_dtype(t), None) for o in declared.outputs for t in declared.types(o, attrs)]


def _no_gradient(*_: object, op_type: str, **__: object) -> NoReturn:
    raise UnimplementedError(f"saved_model.save: tfmini cannot write the gradient of {op_type}.")


RAW = Op("raw", {"*inputs": EACH}, _raw_rule, pullback=_no_gradient)


class _Raw:
    """`raw.Reshape(x, shape)`: inputs by position, attributes by keyword. Shapes are unknown."""

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        def call(*inputs: Any, **given: object) -> Any:
            declared = signature(op_type)
            named = {}
            for argument, x in zip(declared.inputs, inputs, strict=True):
                x = vector(x) if type(x) is tuple and not declared.is_list(argument) else x
                is_narrow = argument.type == tf.int32.as_datatype_enum  # sizes are int64 here
                named[argument.name] = tf.cast(x, tf.int32) if is_narrow else x
            tensors = converted(declared, named)
            given = {key: encoded(declared.kinds[key], item) for key, item in given.items()}
            attrs = declared.defaults | declared.implied(numbers(tensors)) | given
            results = RAW(*tf.nest.flatten(tensors), op_type=op_type, attrs=attrs, given=given)
            groups = declared.grouped(declared.outputs, results, attrs)
            return groups[0] if len(groups) == 1 else groups

        return call


raw = _Raw()


def vector(index: Index) -> Any:
    """An index attribute as a vector of int64, whether it is known or traced."""
    if isinstance(index, Tensor):
        return tf.cast(index if index.shape.rank == 1 else tf.reshape(index, [-1]), tf.int64)
    return tf.constant(np.array(index, np.int64).ravel())


def one(index: Index) -> Any:
    """An index attribute of one element, as an int or a scalar of int64."""
    if isinstance(index, Tensor):
        return tf.cast(index if index.shape.rank == 0 else tf.reshape(index, []), tf.int64)
    return index if isinstance(index, int) else index[0]


def sizes(x: Tensor) -> Tensor:
    return tf.shape(x, tf.int64)


def rank(x: Tensor) -> Any:
    return tf.cast(tf.rank(x), tf.int64) if x.shape.rank is None else x.shape.rank


def counting(count: Any) -> Tensor:
    return tf.range(count, dtype=tf.int64)


def complex_like(x: Tensor) -> DType:
    return tf.complex128 if x.dtype.real_dtype is tf.float64 else tf.complex64


def joined(*parts: object) -> Tensor:
    """A shape, from vectors and from lists of sizes."""

    def whole(part: Any) -> Tensor:
        if isinstance(part, Tensor) or not any(isinstance(size, Tensor) for size in part):
            return vector(part)
        return tf.stack([tf.cast(size, tf.int64) for size in part])

    return tf.concat([*map(whole, parts)], 0)


def from_front(x: Tensor, axes: Index) -> Tensor:
    return vector(axes) % tf.maximum(tf.cast(rank(x), tf.int64), 1)


def split_axes(x: Tensor, axes: Index) -> tuple[Any, Any]:
    """The axes of `x` that are not among `axes`, and those that are, none of them negative."""
    if x.shape.rank is None or isinstance(axes, Tensor):
        chosen = from_front(x, axes)
        return tf.ensure_shape(raw.ListDiff(counting(rank(x)), chosen)[0], [None]), chosen
    known = [axis % x.shape.rank for axis in np.ravel(axes).tolist()]
    return vector([axis for axis in range(x.shape.rank) if axis not in known]), vector(known)


def moved(x: Tensor, source: Index, destination: Index) -> Tensor:
    """`x` with some axes in other places, and the rest in their order."""
    sources, places = (tf.concat(split_axes(x, axes), 0) for axes in (source, destination))
    known = [*map(tf.get_static_value, (sources, places))]
    if known[0] is None or known[1] is None:
        return raw.Transpose(x, raw.GatherV2(sources, raw.InvertPermutation(places), 0))
    order = known[0][np.argsort(known[1])].tolist()
    return x if order == sorted(order) else tf.transpose(x, order)


def as_rows(x: Tensor, inner: int = 1) -> Tensor:
    """`x` with all but its last `inner` axes merged into one."""
    return tf.reshape(x, joined([tf.reduce_prod(sizes(x)[:-inner])], sizes(x)[-inner:]))


def with_rows(y: Tensor, x: Tensor, inner: int = 1) -> Tensor:
    """The inverse of `as_rows(x, inner)`, for a result `y` of that."""
    return tf.reshape(y, joined(sizes(x)[:-inner], sizes(y)[1:]))
