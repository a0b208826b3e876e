"""A conditional that traces only one branch if the predicate is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import tfmini as tf
from tfmini._core.tensor import Operand

T = TypeVar("T")


def smart_constant_value(pred: Operand) -> bool | None:
    known = tf.get_static_value(pred) if tf.is_tensor(pred) else pred
    return None if known is None else bool(known)


def smart_cond(
    pred: Operand, true_fn: Callable[[], T], false_fn: Callable[[], T], name: str | None = None
) -> T:
    if (known := smart_constant_value(pred)) is None:
        return tf.cond(pred, true_fn, false_fn, name)
    return true_fn() if known else false_fn()
