"""Directions to AutoGraph."""

from tfmini._graph.autograph.conversion import do_not_convert, set_loop_options
