"""Random numbers, by TensorFlow's seeding rules."""

from tfmini._core import missing as _missing
from tfmini._ops.random.distributions import (
    Algorithm,
    categorical,
    normal,
    shuffle,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
    uniform,
)
from tfmini._ops.random.generator import Generator
from tfmini._ops.random.state import set_seed

__getattr__, __dir__ = _missing.namespace(__name__)
