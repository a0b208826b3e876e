"""AutoGraph: Python's control flow on tensors, as tf.cond and tf.while_loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """What tf.function traces in place of `function`."""
    return function
