"""Keras's optimizers, and also tf.keras.optimizers. The five classes here need no Keras."""

from tfmini._compat.keras import loading as _loading
from tfmini._training.algorithms import SGD, Adam, AdamW, RMSprop
from tfmini._training.optimizer import Optimizer

__path__: list[str] = []  # for `from tfmini.optimizers.schedules import ...`
__getattr__, __dir__ = _loading.namespace(__name__, "optimizers")
