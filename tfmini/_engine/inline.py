"""Running one call of an executable on the main thread, where JAX would hand it to another.

JAX's setting for that holds for the whole process, and would keep Python from running ahead of
small programs. But XLA's CPU runtime runs a host callback on its caller's thread, and so too any
executable that the callback calls. Where it does not, the call is an ordinary one.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import io_callback

from tfmini._core.devices import Device
from tfmini._engine import compiler

_waiting: list[Callable[[], None]] = []


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _callback() -> np.bool_:
    if is_inline := on_main_thread():
        _waiting[-1]()
    return np.bool_(is_inline)


@functools.cache
def _calling_back(device: Device) -> jax.stages.Compiled:
    program = functools.partial(io_callback, _callback, jax.ShapeDtypeStruct((), np.bool_))
    return compiler.lower(program, [], out_shardings=device.sharding).compile()


def run(
    device: Device, prepare: Callable[[], None], call: Callable[..., object], *arrays: object
) -> object:
    """`prepare()` and then `call(*arrays)`. The caller is the main thread, and puts off Ctrl-C."""
    results: list[object] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            prepare()
            results.append(call(*arrays))
        except BaseException as error:  # JAX would log it, and raise another
            errors.append(error)

    jax.block_until_ready(arrays)
    _waiting.append(work)
    try:
        with compiler.call_rules():
            # Behind other work the first callback is queued, and serves to wait for that.
            if not any(np.asarray(_calling_back(device)()) for _ in range(2)):
                work()
    finally:
        _waiting.pop()
    if errors:
        raise errors.pop()
    return results[0]
