"""Record files."""

from tfmini._compat.v1 import names as _names
from tfmini._io.records import tf_record_iterator

__getattr__, __dir__ = _names.namespace(__name__, inherits=False)
