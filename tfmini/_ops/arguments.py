"""Checks of a public function's arguments, which every family of ops words alike."""

from __future__ import annotations

from collections.abc import Collection

from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, DTypeLike, DTypeSet, as_dtype
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.op import Array, Fault
from tfmini._core.tensor import Tensor


def one_of(op: str, argument: str, value: object, allowed: Collection[object]) -> None:
    if value not in allowed:
        *others, last = map(repr, allowed)
        raise ArgumentError(
            f"{op}: `{argument}` is {brief(value)}, but must be {', '.join(others)} or {last}."
        )


def checked_dtype(op: str, dtype: DTypeLike, family: DTypeSet, argument: str = "dtype") -> DType:
    dtype = as_dtype(dtype)
    if dtype not in family:
        raise ArgumentError(f"{op}: `{argument}` is {dtype.name}, but must be one of {family}.")
    return dtype


def typed(op: str, argument: str, value: object, family: DTypeSet) -> Tensor:
    """`value` as a tensor, which must have one of these dtypes."""
    x = as_tensor(value, op=op, argument=argument)
    if x.dtype not in family:
        raise ArgumentError(
            f"{op}: `{argument}` is {x.dtype.name}, but must be one of {family}. Use tf.cast."
        )
    return x


def fault_in(bad: Array, argument: str, values: Array, why: str) -> Fault:
    """For a check: the first of an operand's `values` that is `bad`."""
    return Fault(bad, lambda at, found: f"`{argument}`{at or ''} is {found}, but {why}", (values,))
