"""TensorFlow's profiler calls, on JAX's profiler. Both write the same files."""

from __future__ import annotations

import os
import shutil
import tempfile
from typing import Any

import jax

from tfmini._core.errors import AlreadyExistsError, UnavailableError, UnimplementedError

# While profiling: where JAX writes, and where the profile goes if it is kept.
_running: list[tuple[tempfile.TemporaryDirectory[str], str]] = []


def start(logdir: str | os.PathLike[str], options: object = None) -> None:
    """Begin a profile, which `stop` writes under `logdir`. `options` must be None."""
    if options is not None:
        raise UnimplementedError("profiler.start: for `options`, call jax.profiler.start_trace.")
    if _running:
        raise AlreadyExistsError("profiler.start: a profile is being taken. Call `stop` first.")
    scratch, target = tempfile.TemporaryDirectory(), os.fspath(logdir)
    jax.profiler.start_trace(scratch.name)
    _running.append((scratch, target))


def stop(save: bool = True) -> None:
    """End the profile, and write it unless `save` is false."""
    if not _running:
        raise UnavailableError("profiler.stop: no profile is being taken. Call `start` first.")
    scratch, target = _running.pop()
    with scratch:
        jax.profiler.stop_trace()
        if save:
            shutil.copytree(scratch.name, target, dirs_exist_ok=True)


class Profile:
    """A `with` block between `start` and `stop`."""

    def __init__(self, logdir: str | os.PathLike[str], options: Any = None) -> None:
        self._logdir, self._options = logdir, options

    def __enter__(self) -> None:
        start(self._logdir, self._options)

    def __exit__(self, *error: object) -> None:
        stop()


class Trace(jax.profiler.TraceAnnotation):
    """A `with` block that a profile shows under `name`, with the keywords as its details.

    >>> with tf.profiler.experimental.Trace("step", step_num=1):
    ...     int(tf.add(1, 1))
    2
    """

    def __init__(self, name: str, **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
