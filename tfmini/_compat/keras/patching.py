"""tfmini relies on Keras's private names, so it insists on the Keras that it was tested with."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Callable
from types import ModuleType
from typing import Any

TESTED = "3.16"  # as in pyproject.toml
_WAY_OUT = f'Run `pip install "keras=={TESTED}.*"`.'


def check_version() -> None:
    found = importlib.metadata.version("keras")
    if not f"{found}.".startswith(f"{TESTED}."):
        raise ImportError(f"tfmini needs Keras {TESTED}, but {found} is installed. {_WAY_OUT}")


def replace(owner: ModuleType | type, name: str, new: Callable[..., object]) -> None:
    wrap(owner, name, lambda _: new)


def wrap(owner: ModuleType | type, name: str, around: Callable[[Any], object]) -> None:
    """Put `around(function)` in the place of one of Keras's functions, which must be there."""
    if not hasattr(owner, name):
        raise ImportError(
            f"tfmini replaces {owner.__name__}.{name}, which this Keras lacks. {_WAY_OUT}"
        )
    setattr(owner, name, around(getattr(owner, name)))
