"""Keras 3 on tfmini. It is imported when one of its names is first asked for."""

import sys as _sys

from tfmini import optimizers
from tfmini._compat.keras import loading as _loading
from tfmini.keras import backend
from tfmini.optimizers import Optimizer

_sys.modules[f"{__name__}.optimizers"] = optimizers  # for `from tfmini.keras.optimizers import ...`

__getattr__, __dir__ = _loading.namespace(__name__)
