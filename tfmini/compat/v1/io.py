"""tf.io, with TensorFlow 1's names and arguments."""

from tfmini._compat.v1 import names as _names
from tfmini._io.records import tf_record_iterator

__getattr__, __dir__ = _names.namespace(__name__)
