"""tf.image, with TensorFlow 1's names."""

from tfmini._compat.v1 import names as _names

__getattr__, __dir__ = _names.namespace(__name__)
