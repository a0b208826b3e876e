"""tf.nn, with TensorFlow 1's names and arguments."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.ops import fused_batch_norm, xw_plus_b

__getattr__, __dir__ = _names.namespace(__name__)
