"""tf.saved_model, with loading into a session."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.saver import load

__getattr__, __dir__ = _names.namespace(__name__)
