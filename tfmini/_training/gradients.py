"""Checking, scaling and clipping the gradients that an optimizer is given, dense or sparse."""

from __future__ import annotations

from typing import Any

from tfmini._core import rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import INEXACT, float32, float64
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError
from tfmini._core.sizes import show
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._ops.array.cast import cast
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.math.clip import clip_by_global_norm, clip_by_norm, clip_by_value, global_norm
from tfmini._ops.variables import Variable

Gradient = Tensor | IndexedSlices


def fitted(gradient: Any, variable: Variable, op: str) -> Gradient:
    """`gradient` in the variable's dtype. A misfit is found here, before anything changes."""
    dtype, shape = variable.dtype, variable._cell.shape
    if dtype not in INEXACT:
        raise ArgumentError(
            f"{op}: {variable.name} is {dtype.name}, and only floats and complex "
            "numbers can be trained. Make it with trainable=False."
        )
    if isinstance(gradient, IndexedSlices):
        gradient = gradient._with_values(cast(gradient.values, dtype))
        rows, found = gradient.indices._value.shape, gradient.values._value.shape
        shape = None if rows is None or shape is None else (*rows, *shape[1:])
        try:
            if context.graph is None:  # a traced call that fails is undone whole
                variable.sparse_read(gradient.indices)
        except InvalidArgumentError as error:
            raise error._reworded(f"{op}: the gradient of {variable.name}: ") from None
    else:
        gradient = as_tensor(gradient, hint=dtype, op=op, argument="gradient")
        gradient = gradient if gradient.dtype is dtype else cast(gradient, dtype)
        found = gradient._value.shape
    if found != shape and not rules.compatible(found, shape):
        raise ShapeError(
            f"{op}: the gradient of {variable.name} has shape {show(found)}, but must "
            f"have {show(shape)}. List the gradients and the variables in one order."
        )
    return gradient


def clipped(gradients: list[Any], clipnorm: Any, clipvalue: Any, global_clipnorm: Any) -> list[Any]:
    def given(limit: Any) -> bool:
        return converts_to_tensor(limit) or (limit is not None and limit > 0)

    if given(clipnorm):
        return [clip_by_norm(g, like(clipnorm, g)) for g in gradients]
    if given(clipvalue):
        limits = [like(clipvalue, g) for g in gradients]
        return [clip_by_value(g, -limit, limit) for g, limit in zip(gradients, limits)]
    if given(global_clipnorm):
        wide = float64 if any(g.dtype is float64 for g in gradients) else float32
        norm = global_norm([cast(_values(g), wide) for g in gradients])
        limit = like(global_clipnorm, norm)
        return clip_by_global_norm(gradients, limit, use_norm=norm)[0]
    return gradients


def _values(gradient: Gradient) -> Tensor:
    return gradient.values if isinstance(gradient, IndexedSlices) else gradient


def like(number: Any, other: Any) -> Any:
    return cast(number, other.dtype) if converts_to_tensor(number) else float(number)


def scaled(gradient: Gradient, factor: Any) -> Any:
    values = _values(gradient) * like(factor, gradient)
    return gradient._with_values(values) if isinstance(gradient, IndexedSlices) else values
