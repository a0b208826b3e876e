"""The names of tf.keras.initializers."""

from tfmini._compat.keras import loading as _loading

__getattr__, __dir__ = _loading.namespace(__name__, "initializers")
