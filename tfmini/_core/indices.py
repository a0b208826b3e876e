"""The one normaliser of index operands: shapes, axes, permutations, multiples and the like."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import jax
import numpy as np

from tfmini._core import hooks
from tfmini._core.convert import NONE_IS_NO_SIZE, as_tensor
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.shapes import Dimension, TensorShape
from tfmini._core.sizes import Shape, all_known, is_known, show
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import SMALL, Concrete, Value

# Python ints where they are known, else a traced integer tensor of rank 0 or 1.
Index: TypeAlias = "tuple[int, ...] | Tensor"


def as_index(value: object, op: str, argument: str) -> Index:
    """Normalise any mix of Python and NumPy ints, Dimensions and integer tensors of any width."""
    if value.__class__ is list or value.__class__ is tuple:
        for item in value:
            if item.__class__ is not int:
                return _from_items(value, op, argument)
        return tuple(value)
    if value.__class__ is int:
        return (value,)
    if converts_to_tensor(value) or isinstance(value, np.ndarray | jax.Array | TensorShape):
        return _from_tensor(as_tensor(value, op=op, argument=argument), op, argument)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | set | dict):
        return _from_items([value], op, argument, bare=True)
    if isinstance(value, range):
        as_tensor(value, op=op, argument=argument)  # refuses one that memory cannot hold
    return _from_items(list(value), op, argument)


def _from_tensor(tensor: Tensor, op: str, argument: str) -> Index:
    value = tensor._value
    if not value.dtype.is_integer and value.shape != (0,):
        raise _not_an_integer(f"{op}: `{argument}` is a tensor of {value.dtype.name}")
    try:
        sizes = sizes_in(value, argument)
    except ShapeError as error:
        raise error._reworded(f"{op}: ") from None
    return sizes if all_known(sizes) else tensor


def sizes_in(value: Value, argument: str) -> Shape:
    """What a shape rule sees of an index operand: its elements, or None if it cannot count them."""
    if value.shape is not None and len(value.shape) > 1:
        raise ShapeError(
            f"`{argument}` must be a scalar or a vector, but has shape {show(value.shape)}."
        )
    elements = value.numpy() if isinstance(value, Concrete) else value.elements
    return None if elements is None else tuple(elements.ravel().tolist())


def _from_items(items: Any, op: str, argument: str, bare: bool = False) -> Index:
    sizes: list[Any] = []
    traced = False
    for item in items:
        if item.__class__ is not int:
            value: Any = item._value if item.__class__ is Tensor else None
            if value.__class__ is Concrete and value.dtype.is_integer and not value.shape:
                item = value.numpy().item()  # tf.shape(x)[i], eagerly
            else:
                item = _item(item, None if bare else len(sizes), items, op, argument)
                traced = traced or item.__class__ is Tensor
        sizes.append(item)
    return hooks.pack_index(sizes) if traced else tuple(sizes)


def _item(item: Any, position: int | None, items: Any, op: str, argument: str) -> int | Tensor:
    if converts_to_tensor(item):
        tensor = as_tensor(item)
        if position is not None and tensor.dtype.is_floating and not tensor._value.shape:
            tensor = hooks.cast_item(tensor, int64)
        value = tensor._value
        if value.dtype.is_integer and not value.shape:
            if isinstance(value, Concrete):
                return value.numpy().item()
            elements = value.elements
            return elements.item() if elements is not None and is_known(elements.item()) else tensor
    elif isinstance(item, jax.core.Tracer):
        return _item(as_tensor(item), position, items, op, argument)
    elif not isinstance(item, bool | np.bool_):
        try:
            return operator.index(item)
        except TypeError:
            pass

    where = f"{op}: `{argument}`"
    if position is not None:
        where += f" is {brief(list(items[:SMALL]))}, and `{argument}[{position}]`"
    if item is None or isinstance(item, Dimension):
        raise ArgumentError(
            f"{where} is {item!r}, a size that is not known while tracing. "
            + NONE_IS_NO_SIZE.format("i")
            + ("" if position is None else f" For example, tf.shape(x)[{position}].")
        )
    if converts_to_tensor(item) and item.dtype.is_integer:
        raise ShapeError(
            f"{where} has shape {item.shape}, but must be a scalar. tf.concat joins vectors."
        )
    if converts_to_tensor(item):
        raise _not_an_integer(f"{where} is a tensor of {item.dtype.name}")
    raise _not_an_integer(f"{where} is the {type(item).__name__} {brief(item)}")


def _not_an_integer(subject: str) -> ArgumentError:
    return ArgumentError(
        f"{subject}, where an integer is needed. Divide with // and not /, or use int() or "
        "tf.cast(..., tf.int32)."
    )


def static_index(value: object, op: str, argument: str) -> tuple[int, ...]:
    """An index operand that must be known while tracing."""
    index = as_index(value, op, argument)
    if isinstance(index, Tensor):
        raise ArgumentError(
            f"{op}: `{argument}` must be known while tracing, but is {index!r}. Pass Python "
            "integers or a constant."
        )
    return index


def static_int(value: object, op: str, argument: str) -> int:
    if value.__class__ is int:
        return value
    index = static_index(value, op, argument)
    if len(index) != 1:
        raise ShapeError(f"{op}: `{argument}` must be one integer, but is {list(index)}.")
    return index[0]
