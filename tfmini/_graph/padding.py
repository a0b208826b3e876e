"""Masks on an accelerator: a few programs for all counts, and only the mask goes to the host.

The positions that a mask selects are padded to a power of two with copies of the last one. Ops on
each row apart keep those rows copies, so checks and extremes come out as without them. Sums zero
them first. A graph that does anything else with such rows, or returns them, is left as it is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.context import setting
from tfmini._core.dtypes import INDEX, int64
from tfmini._core.errors import OpError
from tfmini._core.op import Array, Namespace, Op, as_list
from tfmini._core.sizes import Size, Sizes, is_known, unknown
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan.needs import Task
from tfmini._graph.replay import Environment
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.join import stack
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import expand_dims, size_along


def _ids(text: str) -> frozenset[str]:
    return frozenset(text.split())


MASKS = _ids("mask_positions where")
# Beside the elementwise ops, and with their gradients. None may have the rows among its `axis`.
_ON_EACH_ROW = _ids("""
    identity stop_gradient cast select equal not_equal less less_equal greater greater_equal
    relu relu6 leaky_relu elu selu gelu approximate_gelu silu softmax log_softmax bias_add matmul
    sparse_softmax_cross_entropy sparse_softmax_cross_entropy_with_logits pick paste argmax argmin
    softmax_cross_entropy_with_logits sigmoid_cross_entropy_with_logits one_hot transpose
    fill_like broadcast_like sum_like
""")
_AT_INDICES = _ids("take gather_nd")
_RESHAPES = _ids("reshape reshape_like expand_dims squeeze")
_EXTREMES = _ids("reduce_max reduce_min reduce_any reduce_all bias_add")
_SUMS = _ids("reduce_sum reduce_mean sum_like matmul l2_loss add_at scatter")
_PROBE = 10_007  # a size that no other is taken to have


def _pad_kernel(xp: Namespace, positions: Array) -> list[Array]:
    count = len(positions)
    places = np.arange(count and 1 << (count - 1).bit_length())
    return [positions[np.minimum(places, count - 1)], places < count, np.int64(count)]


def _pad_rule(positions: Value) -> list[Value]:
    length, rest = unknown(), (positions.shape or ())[1:]
    return [Value(int64, (length, *rest)), Value(dtypes.bool, (length,)), Value(int64, ())]


_PAD = Op("pad_positions", {"positions": INDEX}, _pad_rule, _pad_kernel, runs_on="host")


class _Unfit(Exception):
    """The padding would show."""


def _sizes(x: Tensor) -> Sizes:
    if x._value.shape is None:
        raise _Unfit
    return x._value.shape


class _Padded(Environment):
    """Replays tasks on padded rows. `rows` has each padded size's real rows, and their count."""

    def __init__(self, inputs: Sequence[Symbolic], tensors: Sequence[Tensor]) -> None:
        super().__init__(zip(inputs, tensors))
        self.rows: dict[Size, tuple[Tensor, Tensor]] = {}

    def axis(self, x: Tensor) -> int | None:
        """The padded axis of a tensor, if it has one."""
        found = [axis for axis, size in enumerate(x._value.shape or ()) if size in self.rows]
        if len(found) > 1:
            raise _Unfit
        return found[0] if found else None

    def take(self, task: Task) -> None:
        node = task.node
        if task.control:
            raise _Unfit
        if node.saved_results is not None:
            needed = zip(node.results, task.inputs, task.needs)
            self.update({result: self[value] for result, value, need in needed if need})
            return
        self.update(zip([*node.operands, *node.indices.values()], [self[v] for v in task.inputs]))
        operands = [self[value] for value in node.operands]
        if any(self.axis(self[value]) is not None for value in task.inputs):
            with setting(replaying=node.source):
                self.update(zip(node.results, self._on_rows(node, operands)))
            return
        self.run(node)
        if node.op.id in MASKS:
            self[node.results[0]], real, count = _PAD(self[node.results[0]])
            self.rows[real._value.shape[0]] = real, count

    def _on_rows(self, node: Node, operands: list[Tensor]) -> list[Tensor]:
        op, axes = node.op, [*map(self.axis, operands)]
        sizes = {_sizes(x)[axis] for x, axis in zip(operands, axes) if axis is not None}
        if len(sizes) != 1 or node.indices or node.device:
            raise _Unfit
        (size,) = sizes
        real, count = self.rows[size]
        if op.id in ("shape", "size", "size_along"):
            return [self._measure(node, operands[0], size, count)]
        kept = _probed(node, operands, size)
        first, axis = next((x, axis) for x, axis in zip(operands, axes) if axis is not None)
        named = np.atleast_1d(node.attrs.get("axis", ())).astype(int) % len(_sizes(first))
        if None not in kept and kept:
            fits = op.rule is rules.elementwise or (op.id in _AT_INDICES and axes[0] is None)
            fits = fits or (op.id in _RESHAPES and {*axes, *kept} <= {0, None})
            on_each = op.id.removesuffix("_gradient") in _ON_EACH_ROW or op.reduces
            fits = fits or (on_each and axis not in named) or op.id in ("share_out", "keep_dims")
        elif op.id in _SUMS and node.attrs.get("how", "add") == "add":
            scatters = op.id in ("add_at", "scatter")  # whose second operand is indices
            operands = [
                x if at is None or (scatters and position == 1) else _zeroed(x, at, real)
                for position, (x, at) in enumerate(zip(operands, axes))
            ]
            fits = not scatters or (axes[0] is None and axes[1] == 0)
        else:
            fits = op.id in _EXTREMES
        averages = op.id in ("reduce_mean", "share_out") and axis in named
        if not fits or (averages and not first.dtype.is_floating):
            raise _Unfit
        results = as_list(op(*operands, **node.attrs))
        if [*map(self.axis, results)] != kept:
            raise _Unfit
        if averages:
            wide = dtypes.float64 if first.dtype is dtypes.float64 else dtypes.float32
            share = cast(size_along(real, 0), wide) / cast(count, wide)
            return [results[0] * cast(share, first.dtype)]
        return results

    def _measure(self, node: Node, x: Tensor, size: Size, count: Tensor) -> Tensor:
        sizes = [
            count if each == size else cast(size_along(x, axis), int64)
            for axis, each in enumerate(_sizes(x))
        ]
        if node.op.id == "size_along":
            return sizes[node.attrs["axis"]]
        whole = stack(sizes) if node.op.id == "shape" else math.prod(sizes)
        return cast(whole, node.attrs["out_type"])


def _probed(node: Node, operands: list[Tensor], size: Size) -> list[int | None]:
    """Where each result has the rows. It fails if they must be as many as something else is."""
    others: dict[Size, int] = {size: _PROBE}

    def concrete(each: Size) -> int:
        return each if is_known(each) else others.setdefault(each, 2 + len(others))

    values = [Value(x.dtype, tuple(map(concrete, _sizes(x)))) for x in operands]
    shapes = [result.shape or () for result in as_list(node.op.infer(values, node.attrs))]
    return [shape.index(_PROBE) if _PROBE in shape else None for shape in shapes]


def _zeroed(x: Tensor, axis: int, real: Tensor) -> Tensor:
    for _ in _sizes(x)[axis + 1 :]:
        real = expand_dims(real, -1)
    return select(real, x, zeros_like(x))


def padded(
    tasks: Sequence[Task], inputs: Sequence[Symbolic], outputs: Sequence[Symbolic]
) -> Graph | None:
    """A graph that does what the tasks do, on padded rows, or None."""
    graph = Graph("a graph with its masks padded")
    given = [Tensor(graph.argument(value.dtype, value.shape, value.label)) for value in inputs]
    environment = _Padded(inputs, given)
    try:
        with graph.tracing():
            for task in tasks:
                environment.take(task)
            if any(environment.axis(environment[value]) is not None for value in outputs):
                return None
            graph.outputs = [graph.own(environment[value]._value) for value in outputs]
    except (_Unfit, OpError):
        return None
    return None if graph.captures else graph
