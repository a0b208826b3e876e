"""Loading into a session."""

from tfmini import _missing
from tfmini._compat.v1.saver import load

__getattr__, __dir__ = _missing.namespace(__name__)
