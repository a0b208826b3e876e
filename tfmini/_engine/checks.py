"""Run-time checks. NumPy raises at once; an executable returns one status array.

The status holds the number of the first check that failed, or 0, then the flat position of the bad
element, then the bits of its witnesses. One array, because each costs a wait for the device.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tfmini._core.context import context
from tfmini._core.errors import InvalidArgumentError, Source
from tfmini._core.op import Array, Fault
from tfmini._core.values import to_host
from tfmini._engine.settings import settings

_MOST_DEFERRED = 1024
STATUS_SIZE = 18  # room for 16 real witnesses, which tf.Assert fills


class Report(NamedTuple):
    """What is needed to word the failure of one check."""

    op: str
    source: Source | None
    describe: Callable[..., str]
    shape: tuple[int, ...]
    dtypes: list[np.dtype]

    def error(self, flat: int, witnesses: list[Array]) -> InvalidArgumentError:
        position = [int(index) for index in np.unravel_index(flat, self.shape)]
        text = self.describe(position, *witnesses)
        return InvalidArgumentError(f"{self.op}: {text}{self.source or ''}")


def raise_if(fault: Fault, op: str, source: Source | None) -> None:
    bad = np.asarray(fault.bad)
    if np.count_nonzero(bad):
        flat = int(bad.argmax())
        witnesses = [np.broadcast_to(array, bad.shape).flat[flat] for array in fault.witnesses]
        raise Report(op, source, fault.describe, bad.shape, []).error(flat, witnesses)


def all_clear() -> Array:
    return jnp.zeros(STATUS_SIZE, np.int64)


def passed(status: Array) -> Array:
    return status[0] == 0


def note(
    status: Array, fault: Fault, reports: list[Report], op: str, source: Source | None
) -> Array:
    """The status after one more check."""
    bad = jnp.asarray(fault.bad)
    if bad.size == 0:
        return status
    witnesses = [jnp.broadcast_to(array, bad.shape).ravel() for array in fault.witnesses]
    reports.append(Report(op, source, fault.describe, bad.shape, [w.dtype for w in witnesses]))
    flat = jnp.argmax(bad)
    words = [jnp.int64(len(reports)), flat]
    for witness in (array[flat] for array in witnesses):
        parts = (witness.real, witness.imag) if witness.dtype.kind == "c" else (witness,)
        words += map(_bits, parts)
    failure = jnp.pad(jnp.stack(words), (0, STATUS_SIZE - len(words)))
    return jnp.where(passed(status) & bad.ravel()[flat], failure, status)


def _bits(scalar: Array) -> Array:
    if scalar.dtype != bool:
        scalar = jax.lax.bitcast_convert_type(scalar, np.dtype(f"int{8 * scalar.dtype.itemsize}"))
    return scalar.astype(np.int64)


def error_in(status: np.ndarray, reports: list[Report]) -> InvalidArgumentError | None:
    if status[0] == 0:
        return None
    report, words = reports[status[0] - 1], status[2:]
    witnesses = []
    for dtype in report.dtypes:
        parts = 2 if dtype.kind == "c" else 1
        witnesses.append(words[:parts].astype(f"int{8 * dtype.itemsize // parts}").view(dtype)[0])
        words = words[parts:]
    return report.error(int(status[1]), witnesses)


def _raise_for(status: Array, reports: list[Report]) -> None:
    for each in to_host(status).reshape(-1, STATUS_SIZE):  # a mesh has one for each replica
        if error := error_in(each, reports):
            raise error


def report(status: Array, reports: list[Report]) -> None:
    """Wait for an executable's checks and raise, or leave that to this thread's next read."""
    if settings.checks != "deferred":
        _raise_for(status, reports)
        return
    if context.unchecked is None:
        context.unchecked = collections.deque()
    context.unchecked.append(functools.partial(_raise_for, status, reports))
    if len(context.unchecked) > _MOST_DEFERRED:  # the device has long finished that one
        context.unchecked.popleft()()
