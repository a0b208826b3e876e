"""Python's control flow on tensors, inside tf.function."""

from tfmini._engine.options import set_verbosity
from tfmini._graph.autograph.conversion import to_code, to_graph
from tfmini.autograph import experimental
