"""Directions to AutoGraph."""

from tfmini import _missing
from tfmini._graph.autograph.conversion import do_not_convert, set_loop_options

__getattr__, __dir__ = _missing.namespace(__name__)
