"""Checks of a public function's arguments, which every family of ops words alike."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, DTypeLike, DTypeSet, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.op import Array, Fault
from tfmini._core.sizes import Shape, Size, is_known
from tfmini._core.tensor import Tensor


def one_of(op: str, argument: str, value: object, allowed: Collection[object]) -> None:
    if value not in allowed:
        *others, last = map(repr, allowed)
        raise must_be(op, argument, value, f"{', '.join(others)} or {last}")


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


def count_in(index: Shape, argument: str, least: int = 0) -> Size:
    """For a rule: the one element of an index operand, which must be `least` or more."""
    count = rules.only(index if least else rules.as_sizes(index, argument), argument)
    if is_known(count) and count < least:
        raise ShapeError(f"`{argument}` is {count}, but must be {least} or more.")
    return count


@contextmanager
def errors_of(op: str) -> Iterator[None]:
    """Name `op` in the errors of rules that run outside any Op."""
    try:
        yield
    except ShapeError as error:
        raise error._reworded(f"{op}: ") from None
