"""Starting and stopping JAX's profiler."""

from tfmini._compat.profiler import Profile, Trace, start, stop
from tfmini._core import missing as _missing

__getattr__, __dir__ = _missing.namespace(__name__)
