"""Optimizers with Keras 3's update rules. This module is also tf.keras.optimizers."""

from tfmini._core import missing as _missing
from tfmini._training.algorithms import SGD, Adam, AdamW, RMSprop
from tfmini._training.optimizer import Optimizer

__getattr__, __dir__ = _missing.namespace(
    __name__,
    advice="It has SGD, Adam, AdamW and RMSprop. For a schedule, pass a function of the step as "
    "`learning_rate`. Keras 3 on JAX has the rest.",
)
