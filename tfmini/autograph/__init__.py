"""Python's control flow on tensors, inside tf.function."""

from tfmini._core import missing as _missing
from tfmini._graph.autograph.conversion import to_code, to_graph

__getattr__, __dir__ = _missing.namespace(__name__)
