"""An optimizer's step on a few rows of a table reads only those."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable

from tfmini._core.tensor import Tensor
from tfmini._ops.array.gather import gather
from tfmini._ops.array.scatter import IndexedSlices

_in_step = contextvars.ContextVar("in_step", default=False)


def marked(step: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(step)
    def run(*args: object, **kwargs: object) -> None:
        token = _in_step.set(True)
        try:
            step(*args, **kwargs)
        finally:
            _in_step.reset(token)

    return run


def by_rows(divide: Callable[[object, object], Tensor]) -> Callable[[object, object], object]:
    """Keras would search the whole divisor for zeros, to write NaN in rows that had no gradient."""

    @functools.wraps(divide)
    def quotient(x1: object, x2: object) -> object:
        if _in_step.get() and isinstance(x1, IndexedSlices) and isinstance(x2, Tensor) and x2.ndim:
            values = divide(x1.values, gather(x2, x1.indices))
            return IndexedSlices(values, x1.indices, x1.dense_shape)
        return divide(x1, x2)

    return quotient
