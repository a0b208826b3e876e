"""The names of tf.keras.optimizers."""

from tfmini._compat.keras import loading as _loading

__path__: list[str] = []  # for `from tfmini.optimizers.schedules import ...`
__getattr__, __dir__ = _loading.namespace(__name__, "optimizers")
