"""Where tfmini's warnings go."""

from __future__ import annotations

import logging


def get_logger() -> logging.Logger:
    """The logger of tfmini's warnings. It has TensorFlow's name, so that settings carry over.

    >>> tf.get_logger().name
    'tensorflow'
    """
    return logging.getLogger("tensorflow")
