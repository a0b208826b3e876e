"""Getting arrays to a device, and deciding when their memory may be written again."""

from __future__ import annotations

import collections
import sys
import threading
from typing import Any

import numpy as np

from tfmini._core import interop, limits
from tfmini._core.devices import Device
from tfmini._core.state import Cell
from tfmini._core.values import Buffer, Value

_KEPT_ON_HOST = 2**16  # bytes: a smaller constant stays readable there after it has moved


def stage(buffer: Buffer, device: Device) -> Any:
    """The array to pass to an executable on `device`, for a buffer that does not live there."""
    host = buffer.host
    source = buffer.device
    if source and source.type == device.type == "CPU" and buffer.array.nbytes <= _KEPT_ON_HOST:
        return np.asarray(buffer.array)  # passing a view costs a tenth of moving the array
    if host is None or buffer.device is not None:
        return interop.put(buffer.array, device)
    # Passing a NumPy array costs a tenth of moving it, so it moves only when it is used again.
    if not buffer.staged and device.type == "CPU":
        buffer.staged = True
        return host
    with _lock:
        if buffer.device is None:
            buffer.array, buffer.device = interop.put(host, device), device
            buffer.exposed = True  # on the CPU it may share memory with NumPy's views of `host`
            buffer.host = host if host.nbytes <= _KEPT_ON_HOST else None
    return buffer.array if buffer.device is device else stage(buffer, device)


def _references(holder: object, name: str) -> int:
    return sys.getrefcount(getattr(holder, name))


_ALONE = _references(Buffer(object(), None), "array")


def only_holder(holder: Any) -> bool:
    """Whether nothing can read `holder.buffer` but through `holder`, now or later.

    Reference counts cover tensors, views and tapes, and `exposed` covers JAX code. XLA itself
    waits for queued readers, and will not write under a NumPy view or a DLPack export.
    """
    return (
        _references(holder, "buffer") == _ALONE
        and _references(holder.buffer, "array") == _ALONE
        and not holder.buffer.exposed
    )


def is_only_value(cell: Cell) -> bool:
    """Whether a cell alone holds its value, and that value alone its buffer."""
    alone = _references(cell, "value") == _references(cell.value, "buffer") == _ALONE
    return alone and not cell.value.buffer.exposed


def held_by_cell_alone(cell: Any, values: Any, position: int) -> bool:
    """Whether `values[position]`, the value of `cell`, has no other holder than those two."""
    forget(values[position].buffer)
    return _references(cell, "value") == _ALONE + 1 and only_holder(values[position])


class _Recent:
    __slots__ = ("buffer", "key")

    def __init__(self, buffer: Buffer, key: Any) -> None:
        self.buffer, self.key = buffer, key


# A large result on the CPU costs mostly page faults, which writing into a dead one avoids.
_REUSED_FROM, _REUSED_UP_TO = 2**22, limits.MEMORY // 64
_recent: collections.deque[_Recent] = collections.deque(maxlen=4)
_lock = threading.RLock()


def worth_reusing(result: Value, device: Device) -> bool:
    return device.type == "CPU" and _REUSED_FROM <= limits.byte_count(result) <= _REUSED_UP_TO


def remember(buffer: Buffer, result: Value) -> None:
    with _lock:
        _recent.append(_Recent(buffer, result.key))


def forget(buffer: Buffer) -> None:
    with _lock:
        for entry in [entry for entry in _recent if entry.buffer is buffer]:
            _recent.remove(entry)


def dead_array(result: Value, device: Device) -> Any:
    """A recent result like this one that nobody can read any more, or None."""
    with _lock:
        for entry in _recent:
            if entry.key == result.key and entry.buffer.device is device and only_holder(entry):
                _recent.remove(entry)
                return entry.buffer.array
    return None
