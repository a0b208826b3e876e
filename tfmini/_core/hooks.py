"""What the lower layers need of the higher ones. `tfmini/_wiring.py` fills in every field."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from tfmini._core.dtypes import DType
    from tfmini._core.op import Op, Run
    from tfmini._core.tensor import Operand, Tensor
    from tfmini._graph.graph import Graph, Node

Unary: TypeAlias = "Callable[[Operand], Tensor]"
Binary: TypeAlias = "Callable[[Operand, Operand], Tensor]"

# Python's operators, under the names of their methods.
add: Binary
sub: Binary
mul: Binary
truediv: Binary
floordiv: Binary
mod: Binary
pow: Binary
matmul: Binary
and_: Binary
or_: Binary
xor: Binary
lt: Binary
le: Binary
gt: Binary
ge: Binary
eq: Binary
ne: Binary
neg: Unary
abs: Unary
invert: Unary
round: Unary
getitem: Callable[[Operand, object], Tensor]

# Ops that conversion and subscripts are made of.
cast: Callable[[Tensor, DType], Tensor]
cast_item: Callable[[Tensor, DType], Tensor]
stack: Callable[[Sequence[Tensor]], Tensor]
pack_index: Callable[[Sequence[int | Tensor]], Tensor]
ensure_shape: Callable[[Tensor, Any], Tensor]
boolean_mask: Binary

runner: Callable[[Op], Run]  # the eager engine
compiled_runner: Callable[[Op], Run]  # the same, always on XLA
lift: Callable[[Tensor], Tensor]  # computes a tensor of the graph being traced, now
jacobians: Callable[..., list[Tensor | None]]
evaluate: Callable[[object, Any, Any], Any]  # a fetch, with a feed_dict, in a session
last_operation: Callable[[], object]  # what an op without results returns, for a session to run
op_type: Callable[[Graph, Node], str]  # TensorFlow's
graph_def: Callable[[Any, bool], Any]  # of a graph, with or without shapes
function_def: Callable[[Graph], object]
dataset: Callable[[Any, Any], Any]  # a Dataset from its handle and its element spec
html: Callable[[object], str | None]  # how a notebook shows something
