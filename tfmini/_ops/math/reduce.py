"""reduce_sum, and what every reduction is declared with."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Protocol

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, NUMBER, SHAPE_OF, DType, DTypeSet
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, all_known, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array import create
from tfmini._ops.array.broadcast import broadcast_like, total
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import rank, view_gradient
from tfmini._ops.families import named


def reduced_shape(sizes: Shape, axis: Shape, keepdims: bool) -> Shape:
    if sizes is None or (axis is None and not keepdims):
        return None
    axes = rules.axes_in(axis or (), sizes)
    if not all_known(axis):
        if keepdims:
            return tuple(1 if i in axes or n == 1 else unknown() for i, n in enumerate(sizes))
        return rules.unknown_sizes(len(sizes) - len(axis or ()))
    if keepdims:
        return tuple([1 if i in axes else n for i, n in enumerate(sizes)])
    return tuple([n for i, n in enumerate(sizes) if i not in axes])


def reduction(
    name: str,
    family: DTypeSet,
    kernel: Callable[..., object],
    gradient: Callable[..., Tensor] | None = None,
    dtype: DType | None = None,
    **options: Any,
) -> Op:
    """Declare a reduction. Its kernel and gradient take the attributes `axis` and `keepdims`."""

    def rule(x: Value, *, axis: Shape, keepdims: bool) -> Value:
        return Value(dtype or x.dtype, reduced_shape(x.shape, axis, keepdims))

    options |= {"indices": ("axis",), "gradients": [gradient] if gradient else [], "reduces": True}
    return Op(name, {"input_tensor": family}, rule, kernel, **options)


def all_axes(x: Tensor) -> Any:
    sizes = x._value.shape
    return create.range(rank(x)) if sizes is None else tuple(range(len(sizes)))


def reduce(op: Op, x: Operand, axis: Operand | None, keepdims: bool) -> Tensor:
    """Apply a reduction, over every axis if `axis` is None."""
    if axis is None:
        x = as_tensor(x, op=op.name, argument="input_tensor")
        x = reshape(x, [-1]) if x._value.shape is None and not keepdims else x
        axis = all_axes(x)
    return op(x, axis=axis, keepdims=bool(keepdims))


class Reducer(Protocol):
    def __call__(
        self,
        input_tensor: Operand,
        axis: Operand | None = None,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Tensor: ...


def reducer(op: Op | Callable[..., Tensor], summary: str, given: str, result: object) -> Reducer:
    """The public function of a reduction, or of a private function that is composed of some."""
    label = op.name if isinstance(op, Op) else op.__name__.lstrip("_")
    compute = functools.partial(reduce, op) if isinstance(op, Op) else op

    @dispatchable
    @named(label, summary, f"tf.math.{label}({given})", result)
    def function(
        input_tensor: Operand,
        axis: Operand | None = None,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return compute(input_tensor, axis, keepdims)

    return function


_KEEP_DIMS = Op(
    "keep_dims",
    {"reduced": ANY, "x": SHAPE_OF},
    lambda reduced, x, *, axis: reduced_shape(x.shape, axis, True),
    indices=("axis",),
    gradients=[view_gradient],
)


def kept(reduced: Tensor, x: Tensor, axis: Operand | None, keepdims: bool) -> Tensor:
    """The result of reducing `x`, or its gradient, in a shape that broadcasts against `x`."""
    return reduced if keepdims or reduced._value.shape == () else _KEEP_DIMS(reduced, x, axis=axis)


_SUM = reduction(
    "reduce_sum",
    NUMBER,
    lambda xp, x, *, axis, keepdims: total(xp, x, axis, keepdims),
    lambda g, _, x, *, axis, keepdims: broadcast_like(kept(g, x, axis, keepdims), x),
    rows=rows.along_axis(0),
    elements=lambda xp, x, *, axis, keepdims: x.sum(axis, keepdims=keepdims),
)


reduce_sum = reducer(
    _SUM,
    "The sum over some axes, or all of them, in the input's dtype.",
    "[[1, 2], [3, 4]], axis=1",
    [3, 7],
)
