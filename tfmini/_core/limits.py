"""The largest tensors that may be asked for. XLA aborts the process on some that are larger."""

from __future__ import annotations

import math
import os
from typing import cast

from tfmini._core.errors import ResourceExhaustedError, ShapeError
from tfmini._core.sizes import KnownShape, Sizes, is_above, show
from tfmini._core.values import Value

HIGHEST_RANK = 64  # NumPy's
_MOST_BYTES = 2**62
MEMORY = (
    os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**40
)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def byte_count(value: Value) -> int:
    return math.prod(value.known_shape) * value.dtype.numpy.itemsize


def check_shape(shape: Sizes, item_size: int) -> None:
    if len(shape) > HIGHEST_RANK:
        raise ShapeError(
            f"rank {len(shape)} is above the limit of {HIGHEST_RANK}. Merge some axes."
        )
    count = math.prod(cast(KnownShape, shape))  # a Poly, where a size is unknown
    if count.__class__ is not int or not count:
        count = math.prod([size for size in shape if is_above(size, 0)])
    if count * item_size >= _MOST_BYTES:
        raise ShapeError(
            f"shape {show(shape)} overflows: its sizes multiply to more than 2**62 bytes. "
            "Check how they were computed."
        )


def check_memory(value: Value, op: str = "") -> None:
    if is_above(byte_count(value), MEMORY):
        raise ResourceExhaustedError(
            f"{op and op + ': '}a {value!r} tensor needs {byte_count(value) / 2**30:,.0f} GiB, and "
            f"this machine has {MEMORY / 2**30:,.0f}. Check how its sizes were computed, or "
            "work in batches."
        )
