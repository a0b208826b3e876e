"""Loading into a session."""

from tfmini._compat.v1.saver import load
