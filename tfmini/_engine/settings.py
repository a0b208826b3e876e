"""Process-wide choices about how ops and functions run."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any

from tfmini._core.errors import brief


class _Settings:
    engine = "auto"
    checks = True
    functions_run_eagerly = False

    def __init__(self) -> None:
        self.dependents: weakref.WeakSet[Any] = weakref.WeakSet()  # caches that assume the above

    def changed(self) -> None:
        for cache in list(self.dependents):
            cache.reconsider()

    def program_key(self) -> Hashable:
        """Those that change what is compiled."""
        return self.checks


settings = _Settings()


def _change(name: str, value: Any) -> None:
    if getattr(settings, name) != value:
        setattr(settings, name, value)
        settings.changed()


def set_engine(engine: str) -> None:
    """Choose "xla" to compile every program, or "auto" to run on NumPy until compiling pays.

    >>> tf.config.set_engine("auto")
    """
    if engine not in ("auto", "xla"):
        raise ValueError(f'set_engine: `engine` is {brief(engine)}, but must be "auto" or "xla".')
    _change("engine", engine)


def set_runtime_checks(enabled: bool) -> None:
    """Turn off, for speed, the checks of indices and divisors and the tf.debugging assertions.

    Without them, a bad value gives an unspecified result.

    >>> tf.config.set_runtime_checks(True)
    """
    if not isinstance(enabled, bool):
        raise TypeError(f"set_runtime_checks: `enabled` is {brief(enabled)}, but must be a bool.")
    _change("checks", enabled)


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make every tf.function call its Python body, for debugging.

    >>> tf.config.run_functions_eagerly(False)
    """
    settings.functions_run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """Whether tf.config.run_functions_eagerly is on.

    >>> tf.config.functions_run_eagerly()
    False
    """
    return settings.functions_run_eagerly
