"""After os.fork, XLA's threads are gone, and any call of it would hang. The child runs on NumPy."""

from __future__ import annotations

import contextlib
import os

import jax

from tfmini._core import devices, state
from tfmini._engine.settings import settings

_had_started = False


def _before() -> None:
    global _had_started
    state.LOCK.acquire()  # so that the child finds no update half made
    _had_started = devices.forked or devices.jax_has_started()
    if _had_started and not devices.forked:
        for array in jax.live_arrays("cpu"):  # the child can read those that are computed
            with contextlib.suppress(RuntimeError):
                array.block_until_ready()


def _in_child() -> None:
    state.LOCK.release()
    if _had_started:
        devices.forked = True
        settings.changed()


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before, after_in_parent=state.LOCK.release, after_in_child=_in_child
        )
