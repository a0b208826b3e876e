"""TensorFlow 1's optimizers."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    Optimizer,
    RMSPropOptimizer,
)
from tfmini._compat.v1.variables import get_global_step, get_or_create_global_step, global_step

__getattr__, __dir__ = _names.namespace(__name__)
