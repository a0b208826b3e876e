"""What ops that are composed of others share: checks under their own names, and sizes."""

from __future__ import annotations

from collections.abc import Callable

from tfmini._core import rules
from tfmini._core.dtypes import DTypeSet, int64
from tfmini._core.errors import ShapeError, brief
from tfmini._core.indices import as_index
from tfmini._core.op import Check, Op
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.cast import cast
from tfmini._ops.array.reshape import reshape
from tfmini._ops.math.elementwise import maximum, minimum


def checker(
    name: str,
    rule: Callable[..., Shape],
    indices: tuple[str, ...] = (),
    check: Check | None = None,
    **operands: DTypeSet,
) -> Op:
    """Declare the identity on the first operand, with a rule that may also sharpen its shape."""
    gradients = [lambda g, *_, **__: g]
    return Op(
        name, operands, rule, indices=indices, gradients=gradients, check=check, id=f"{name}_input"
    )


def of_rank(name: str, rank: int, **operand: DTypeSet) -> Op:
    """A checker of one operand, which must have this rank."""
    return checker(name, lambda x: rules.with_rank(x.shape, rank, *operand), (), None, **operand)


def one_index(value: Operand, op: str, argument: str, least: int | None = None) -> int | Tensor:
    """One integer, in the form that `size_along` gives: an int if it is known, else int64."""
    index = as_index(value, op, argument)
    if isinstance(index, Tensor):
        return cast(reshape(index, []), int64)
    if len(index) != 1 or (least is not None and index[0] < least):
        wanted = "one integer" if least is None else f"one integer, {least} or more"
        raise ShapeError(f"{op}: `{argument}` is {brief(value)}, but must be {wanted}.")
    return index[0]


def greater_of(a: int | Tensor, b: int | Tensor) -> int | Tensor:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else maximum(a, b)


def lesser_of(a: int | Tensor, b: int | Tensor) -> int | Tensor:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else minimum(a, b)
