"""reshape, and how a -1 is resolved beside sizes that are not known yet."""

from __future__ import annotations

import math
from typing import TypeAlias

from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY
from tfmini._core.errors import ShapeError
from tfmini._core.indices import as_index, sizes_in
from tfmini._core.op import Op
from tfmini._core.sizes import (
    Shape,
    Size,
    all_known,
    exact_quotient,
    is_known,
    is_nonnegative,
    never_equal,
    show,
    unknown,
)
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.shapes import view_gradient

# A -1 resolved while tracing: a factor, times the input's sizes along some axes. The node keeps it,
# since division cannot find it again once an input turns out to be empty.
Missing: TypeAlias = "tuple[int, tuple[int, ...]] | None"


def _reshape_rule(x: Value, *, shape: Shape, missing: Missing = None) -> Shape:
    if shape is None:
        return None
    if shape.count(-1) > 1 or any(is_known(size) and size < -1 for size in shape):
        raise ShapeError(
            f"`shape` is {list(shape)}, but sizes cannot be negative, except for one -1 that "
            "stands for whatever is left."
        )
    # A size that comes from data may itself be -1.
    sizes = [size if is_known(size) or is_nonnegative(size) else unknown() for size in shape]
    if -1 in shape:
        given = [size for size in sizes if size != -1]
        sizes[shape.index(-1)] = _left_over(x.shape, shape, given, missing)
    if x.shape is not None and never_equal(math.prod(x.shape), math.prod(sizes)):
        raise ShapeError(
            f"cannot reshape {show(x.shape)} to {show(shape)}: {math.prod(x.shape)} elements "
            f"against {math.prod(sizes)}. The counts must be equal; -1 stands for what is left."
        )
    known = [size for size in sizes if is_known(size)]
    if len(known) == len(sizes) - 1 and all_known(x.shape) and 0 not in known:
        left = math.prod(x.shape) // math.prod(known)
        return tuple(size if is_known(size) else left for size in sizes)
    return tuple(sizes)


def _left_over(have: Shape, shape: Shape, given: list[Size], missing: Missing) -> Size:
    if have is None:
        return unknown()
    if missing is not None:
        return missing[0] * math.prod([have[axis] for axis in missing[1]])
    if not all_known(tuple(given)) or (0 in given and not all_known(have)):
        return unknown()
    # As in TensorFlow, zeros on both sides cancel: (0, 3, 4) to (0, -1, 2) is (0, 6, 2).
    count = math.prod([size for size in have if size != 0 or 0 not in given])
    divisor = math.prod([size for size in given if size != 0])
    if not (is_known(count) and is_known(divisor)):
        return exact_quotient(count, divisor) or unknown()
    if count % divisor != 0 and 0 not in given:
        raise ShapeError(
            f"cannot reshape {show(have)} to {show(shape)}: {count} elements are no multiple of "
            f"{divisor}."
        )
    return count // divisor


def _resolve(have: Shape, shape: Shape) -> Missing:
    if have is None or shape is None or shape.count(-1) != 1:
        return None
    given = [size for size in shape if size != -1]
    if not all(map(is_nonnegative, given)):
        return None
    left, axes = exact_quotient(math.prod(have), math.prod(given)), []
    for axis, size in enumerate(have):
        if left and not is_known(size) and (rest := exact_quotient(left, size)) is not None:
            left = rest
            axes.append(axis)
    return (left, tuple(axes)) if left and is_known(left) else None


_RESHAPE = Op(
    "reshape",
    {"tensor": ANY},
    _reshape_rule,
    indices=("shape",),
    gradients=[view_gradient],
    refined_by="missing",
)


@dispatchable
def reshape(tensor: Operand, shape: Operand, name: str | None = None) -> Tensor:
    """The same elements in another shape, with no copy. One size may be -1, for what is left.

    Sizes may be any mix of integers, Dimensions and int32 or int64 tensors. Unknown sizes cancel,
    so the static result is sometimes sharper than TensorFlow's.

    >>> flatten = tf.function(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]))
    >>> flatten.get_concrete_function(tf.TensorSpec([None, 7, 7, 64])).structured_outputs.shape
    TensorShape([None, 3136])
    """
    index = as_index(shape, "reshape", "shape")
    if index.__class__ is Tensor and isinstance(tensor, Tensor):
        missing = _resolve(tensor._value.shape, sizes_in(index._value, "shape"))
        return _RESHAPE(tensor, shape=index, missing=missing)
    return _RESHAPE(tensor, shape=index)
