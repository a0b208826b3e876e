"""x[...]: Python's subscripts, taken apart into steps along one axis each."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jax.core import max_dim, min_dim
from jax.export import is_symbolic_dim

from tfmini._core import dtypes, hooks, rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import ANY, INDEX, SHAPE_OF, int64
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, brief
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, is_known, show, unknown
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Origin, Value
from tfmini._ops.array.dynamic_slices import (
    PASTE,
    PASTE_STRIDED,
    PICK,
    STRIDE,
    WINDOW,
    find_bad_index,
)
from tfmini._ops.array.shapes import IDENTITY, expand_dims, size_along, squeeze, surely_same_shape

_FAR = 2**62  # an omitted bound


def _bounds(size: int, start: int, stop: int, step: int) -> tuple[int, int]:
    """The lowest index that a slice takes, and the distance from there past its highest."""
    if step == 0:
        raise InvalidArgumentError("subscript: the step of a slice cannot be 0.")
    begin, end = (None if bound == _FAR + 1 else bound for bound in (start, stop))
    taken = range(*slice(begin, end, step).indices(size))
    return (min(taken[0], taken[-1]), abs(taken[-1] - taken[0]) + 1) if taken else (0, 0)


def _bounds_rule(*values: Value) -> list[Value]:
    for value in values:
        rules.with_rank(value.shape, 0, "a bound of the slice")
    return [Value(int64, ())] * 2


def _bounds_elements(xp: Namespace, *arrays: Array) -> list[Any]:
    size, start, stop, step = (array.item() for array in arrays)
    if step == 1 and any(map(is_symbolic_dim, (size, start, stop))):  # under tf.to_jax
        first, last = (
            omitted if at == _FAR + 1 else min_dim(at, size) if at >= 0 else max_dim(size + at, 0)
            for at, omitted in ((start, 0), (stop, size))
        )
        return [first, max_dim(last - first, 0)]
    whole = step == 1 and start in (0, _FAR + 1) and stop in (size, _FAR + 1)
    return [0, size] if whole else [unknown(), unknown()]


_BOUNDS = Op(
    "subscript",
    {"*bounds": INDEX},
    _bounds_rule,
    lambda xp, *arrays: list(_bounds(*map(int, arrays))),
    elements=_bounds_elements,
    runs_on="host",
    id="subscript_bounds",
)


def _find_bad_place(xp: Namespace, x: Value, part: Value, index: Array, **attrs: Any) -> Fault:
    return find_bad_index(xp, x, index, axis=attrs["axis"])


# PASTE with PICK's check, which a graph drops along with a read that nothing uses.
_PUT = Op(
    "assign",
    PASTE.operands,
    PASTE.rule,
    PASTE.kernel,
    gradients=PASTE.gradients,
    check=Check((2,), _find_bad_place),
    in_place=PASTE.in_place,
    id="assign_element",
)


class _Step(NamedTuple):
    """One op of a subscript, and what it takes beside the tensor."""

    op: Op | None  # None inserts an axis
    axis: int
    at: Any = None
    length: Any = None

    def read(self, x: Tensor) -> Tensor:
        if self.op is PICK:
            return PICK(x, self.at, axis=self.axis)
        if self.op is WINDOW:
            return WINDOW(x, self.at, axis=self.axis, length=self.length)
        return STRIDE(x, axis=self.axis, step=self.at) if self.op else expand_dims(x, self.axis)

    def write(self, part: Tensor) -> tuple[Op, tuple[Any, ...], dict[str, Any]]:
        """The op that puts back what `read` took, and its arguments after the tensor."""
        if self.op is STRIDE:
            return PASTE_STRIDED, (part,), {"axis": self.axis, "step": self.at}
        op, part = (_PUT, expand_dims(part, self.axis)) if self.op is PICK else (PASTE, part)
        return op, (part, self.at), {"axis": self.axis, "add": False}


def _position(item: Any, key: Any) -> int | Tensor:
    """An index or a bound: a Python int where it is known."""
    if item.__class__ is not int and (converts_to_tensor(item) or hasattr(item, "aval")):
        item = as_tensor(item)
        if item.dtype.is_integer and not item._value.shape:
            elements = item._value.elements
            known = elements is not None and is_known(elements.item())
            return _position(elements.item(), key) if known else item
    elif not isinstance(item, bool) and not np.ndim(item) and hasattr(item, "__index__"):
        return max(-_FAR, min(operator.index(item), _FAR))
    raise ArgumentError(
        f"subscript: {brief(key)} holds {brief(item)}, but only integers, integer scalars, slices, "
        "... and tf.newaxis can index a tensor. Use tf.gather for a vector of indices."
    )


def _slice_steps(x: Tensor, axis: int, item: slice, key: object) -> Iterator[_Step]:
    step = 1 if item.step is None else _position(item.step, key)
    unit = step.__class__ is int and abs(step) == 1
    if item.start is not None or item.stop is not None or not unit:
        ends = [_FAR + 1 if end is None else _position(end, key) for end in (item.start, item.stop)]
        given: list[Any] = [size_along(x, axis), *ends, step]
        first, length = _BOUNDS(*given) if Tensor in map(type, given) else _bounds(*given)
        yield _Step(WINDOW, axis, first, length)
    if not (unit and step == 1):
        yield _Step(STRIDE, axis, step)


def _walk(x: Tensor, key: object) -> tuple[list[_Step], list[Tensor]]:
    """The steps of a subscript, and the tensor before the first and after each."""
    items = list(key) if isinstance(key, tuple | list) else [key]
    gaps = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(gaps) > 1:
        raise ShapeError(f"subscript: {brief(key)} holds ... twice.")
    rank, used = x.shape.rank, sum(item is not None for item in items) - len(gaps)
    if rank is not None and used > rank:
        raise ShapeError(f"subscript: {brief(key)} has too many indices for shape {x.shape}.")
    gap = gaps[0] if gaps else len(items)
    steps, tensors = [], [x]
    # What follows the ellipsis is counted from the back, so the rank need not be known.
    for side, axis, direction in ((items[:gap], 0, 1), (items[:gap:-1], -1, -1)):
        for item in side:
            if isinstance(item, slice):
                found = list(_slice_steps(tensors[-1], axis, item, key))
            elif item is None:
                found = [_Step(None, axis)]
            else:
                found = [_Step(PICK, axis, _position(item, key))]
            for step in found:
                _check_static_index(tensors[-1], step)
                steps.append(step)
                tensors.append(step.read(tensors[-1]))
            axis += direction if item is None or isinstance(item, slice) else 0
    return steps, tensors


def _check_static_index(x: Tensor, step: _Step) -> None:
    size = x.shape[step.axis] if step.op is PICK and step.at.__class__ is int else None
    waits = context.graph is not None and context.graph.is_unreached
    if size is not None and not -size <= step.at < size and not waits:
        raise IndexOutOfRangeError(
            f"subscript: index {step.at} is out of range for axis {step.axis} of shape {x.shape}."
            + (f" Use {-size} to {size - 1}." if size else "")
        )


class IndexOutOfRangeError(ShapeError, IndexError):
    """A subscript lies outside a static size."""


def _is_mask(key: object) -> bool:
    return isinstance(key, bool) or getattr(key, "dtype", None) in (dtypes.bool,)


def subscript(x: Any, key: Any) -> Tensor:
    x = x if x.__class__ is Tensor else as_tensor(x)
    value = x._value
    if key.__class__ is int:
        sizes = value.shape
        if sizes and sizes[0].__class__ is int and -sizes[0] <= key < sizes[0]:
            if value.__class__ is Concrete and value.key.origin is Origin.SIZES:  # tf.shape(x)[i]
                return Tensor(Concrete.of(value.numpy()[key, ...], value.dtype, Origin.SIZES))
            return PICK(x, key, axis=0)
    elif _is_mask(key):
        return hooks.boolean_mask(x, key)
    result = _walk(x, key)[1][-1]
    return IDENTITY(x) if result is x else result


def assignment(
    x: Tensor, key: object, value: object
) -> tuple[Op | None, tuple[Any, ...], dict[str, Any]]:
    """The op, and its arguments after `x`, that gives `x` with `x[key]` replaced by `value`.

    Where `key` takes everything there is no op, and the one argument is the result.
    """
    steps, tensors = _walk(x, key)
    part = as_tensor(value, x.dtype, op="assign", truncate=True)
    part = part if surely_same_shape(part, tensors[-1]) else _STRETCH(part, tensors[-1])
    found: Any = None, (part,), {}
    for step, after in reversed(list(zip(steps, tensors[1:]))):
        if found[0] is not None:
            part = found[0](after, *found[1], **found[2])
        part = part if step.op else squeeze(part, step.axis)
        found = step.write(part) if step.op else (None, (part,), {})
    return found


def _stretch_rule(value: Value, part: Value) -> Shape:
    if value.shape is not None and part.shape is not None:
        room = (1,) * len(value.shape) + part.shape
        pairs = zip(value.shape[::-1], room[::-1])
        if any(is_known(size) and size != 1 and rules.differ(size, to) for size, to in pairs):
            raise ShapeError(
                f"`value` has shape {show(value.shape)}, which does not broadcast to the slice's "
                f"shape, {show(part.shape)}."
            )
    return part.shape


def _stretch_kernel(xp: Namespace, value: Array, part: Value) -> Array:
    return xp.broadcast_to(value, (1,) * value.ndim + part.shape).reshape(part.shape)


_STRETCH = Op(
    "assign", {"value": ANY, "slice": SHAPE_OF}, _stretch_rule, _stretch_kernel, id="stretch"
)
