"""A conditional that traces only one branch if the predicate is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tfmini._core.spec import is_tensor
from tfmini._core.tensor import Operand
from tfmini._graph.control.branches import cond
from tfmini._ops.array.create import get_static_value

T = TypeVar("T")


def smart_constant_value(pred: Operand) -> bool | None:
    known = get_static_value(pred) if is_tensor(pred) else pred
    return None if known is None else bool(known)


def smart_cond(
    pred: Operand, true_fn: Callable[[], T], false_fn: Callable[[], T], name: str | None = None
) -> T:
    if (known := smart_constant_value(pred)) is None:
        return cond(pred, true_fn, false_fn, name)
    return true_fn() if known else false_fn()
