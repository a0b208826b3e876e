"""Python's control flow on tensors, inside tf.function."""

import typing as _typing

from tfmini._engine.options import set_verbosity
from tfmini._graph.autograph.conversion import to_code, to_graph

if _typing.TYPE_CHECKING:
    from tfmini.autograph import experimental
