"""Where tfmini's warnings go."""

from __future__ import annotations

import logging


def get_logger() -> logging.Logger:
    """The logger of tfmini's warnings. It has TensorFlow's name, so that settings carry over.

    >>> tf.get_logger().name
    'tensorflow'
    """
    return logging.getLogger("tensorflow")


def warn(message: str) -> None:
    """Log a warning, unless this logger or absl's has been silenced."""
    if logging.getLogger("absl").isEnabledFor(logging.WARNING):
        get_logger().warning("%s", message)
