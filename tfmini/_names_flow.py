"""Part of the root export list."""

from tfmini._graph import session as _session
from tfmini._graph.callbacks import numpy_function, py_function
from tfmini._graph.gradients import gradients
from tfmini._graph.printing import print_ as print
from tfmini._graph.v1 import Graph, control_dependencies, group, no_op
