"""Starting and stopping JAX's profiler."""

from tfmini import _missing
from tfmini._tensorboard.profiler import Profile, Trace, start, stop

__getattr__, __dir__ = _missing.namespace(__name__)
