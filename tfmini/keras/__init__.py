"""Of Keras, the optimizers alone."""

import sys as _sys

from tfmini import optimizers
from tfmini._core import missing as _missing

_sys.modules[f"{__name__}.optimizers"] = optimizers  # for `from tfmini.keras.optimizers import ...`

__getattr__, __dir__ = _missing.namespace(
    __name__,
    advice="Of Keras it has only tf.keras.optimizers. For layers, models and the rest, use Keras 3 "
    "on JAX: pip install keras, set KERAS_BACKEND=jax, and import keras. Or build on tf.Module.",
)
