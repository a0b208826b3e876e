"""tf.keras.backend."""

from tfmini._compat.keras import loading as _loading

__getattr__, __dir__ = _loading.namespace(__name__, "backend")


def is_keras_tensor(x: object) -> bool:
    """Whether `x` is a symbolic tensor of a Keras model, such as tf.keras.Input gives.

    >>> tf.keras.backend.is_keras_tensor(tf.ones([]))
    False
    """
    # einops asks this of every array, which is no reason to import Keras.
    return _loading.is_loaded() and _loading.load(__name__).backend.is_keras_tensor(x)
