"""Starting and stopping JAX's profiler."""

from tfmini._tensorboard.profiler import Profile, Trace, start, stop
