"""TensorFlow 1's optimizers, schedules and Saver."""

import typing as _typing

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
from tfmini._compat.v1.schedules import (
    cosine_decay,
    exponential_decay,
    inverse_time_decay,
    natural_exp_decay,
    piecewise_constant,
    polynomial_decay,
)
from tfmini._compat.v1.summaries import summary_iterator
from tfmini._compat.v1.variables import get_global_step, get_or_create_global_step, global_step

piecewise_constant_decay = piecewise_constant

if _typing.TYPE_CHECKING:
    from tfmini._compat.v1.saver import Saver, import_meta_graph

__getattr__, __dir__ = _names.namespace(__name__)
