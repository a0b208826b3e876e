"""tf.sparse, with TensorFlow 1's names and arguments."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.ops import sparse_placeholder as placeholder

__getattr__, __dir__ = _names.namespace(__name__)
