"""TensorFlow 1's initializers."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.initializers import (
    he_normal,
    he_uniform,
    identity,
    lecun_normal,
    lecun_uniform,
)

__getattr__, __dir__ = _names.namespace(__name__, inherits=False)
