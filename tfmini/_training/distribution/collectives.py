"""What replicas do together inside a step: the collective op, and the replica context."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tfmini._core import nest, rules
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH, NUMBER
from tfmini._core.errors import ArgumentError, FailedPreconditionError, UnimplementedError, brief
from tfmini._core.indices import static_int
from tfmini._core.op import Attrs, Op
from tfmini._core.sizes import unknown
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._engine.program import Builder, CannotCompile, Frame, Slot
from tfmini._graph.plan.needs import Need
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.array.shapes import shape
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.variables import ASSIGN_ADD, ASSIGN_SUB, Variable, VariableAggregation
from tfmini._training.distribution import mesh
from tfmini._training.distribution.group import FIRST, GATHER, SUM, ReplicaGroup, is_on_read


class ReduceOp(enum.Enum):
    """How the values of replicas are combined."""

    SUM, MEAN = "SUM", "MEAN"


def as_reduce_op(reduce_op: object, op: str) -> ReduceOp:
    try:
        return ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)
    except ValueError:
        raise ArgumentError(
            f"{op}: `reduce_op` is {brief(reduce_op)}. Pass tf.distribute.ReduceOp.SUM or MEAN."
        ) from None


def _result(value: Value | Slot, how: str, axis: int, count: int | None = None) -> Value:
    """`count` is the number of replicas, if all have one shape."""
    sizes = value.shape
    if how == SUM and value.dtype not in NUMBER:
        raise ArgumentError(f"`value` is {value.dtype.name}, which has no sum. Use tf.cast.")
    if how == GATHER and sizes is not None:
        at = rules.axis_in(axis, sizes)
        sizes = rules.replaced(sizes, at, sizes[at] * count if count else unknown())
    return Value(value.dtype, sizes)


def _collective_run(values: list[Any], attrs: Attrs) -> list[Any]:
    _COLLECTIVES[attrs["how"]].infer(values, attrs)
    if context.turn is None:
        raise FailedPreconditionError(
            "A collective needs all replicas, so it runs only inside strategy.run. Take gradients "
            "inside the step, and outside it use strategy.reduce or strategy.gather."
        )
    return context.turn.meet(attrs["how"], attrs["axis"], attrs["target"], values)


class Meeting:
    """The plan of an op at which replicas wait for each other. Only the host can drive it."""

    on_host = True

    def __init__(self, operands: Sequence[Value], attrs: Attrs, wanted: list[int], _: bool) -> None:
        self.attrs = attrs
        self.needs: list[int] = [Need.DATA] * len(operands)
        self.reads: dict[Cell, None] = {}
        self.writes: dict[Cell, None] = {}

    def emit(self, builder: Builder, operands: list[Slot]) -> list[Slot]:
        raise CannotCompile("the replicas meet here")


class _Collective(Meeting):
    """Part of the program on a mesh. Elsewhere it cuts the graph, and the replica waits there."""

    on_host = False

    def drive(self, values: list[Any]) -> list[Any]:
        return _collective_run(values, self.attrs)

    def emit(self, builder: Builder, operands: list[Slot]) -> list[Slot]:
        # In a branch or a loop, only taking turns can tell that some replica never comes.
        if not isinstance(builder, mesh.MeshBuilder) or builder.depth != builder.TOP:
            return super().emit(builder, operands)
        if any(slot.dtype.is_on_host for slot in operands):
            raise CannotCompile("the replicas exchange strings")
        how, axis, size = self.attrs["how"], self.attrs["axis"], self.attrs["group"].size
        results = [builder.fresh(_result(slot, how, axis, size)) for slot in operands]

        def step(frame: Frame) -> None:
            for operand, result in zip(operands, results):
                frame.set(result, mesh.combined(frame.get(operand), how, axis))

        builder.block.add(step, operands, results)
        builder.collectives.append((how, results))
        return results


def _collective_pullback(
    upstreams: list[Any], results: Any, operands: Any, wanted: Any, **attrs: Any
) -> list[Any]:
    group, how, axis = attrs["group"], attrs["how"], attrs["axis"]
    given = [zeros_like(r) if g is None else as_tensor(g) for g, r in zip(upstreams, results)]
    totals = iter(_across(group, [g for g, w in zip(given, wanted) if w], SUM))

    def own_part(total: Tensor, operand: Tensor) -> Tensor:
        if how == SUM:
            return total
        size, id = shape(operand)[axis], group.id.read()
        start = reduce_sum(_across(group, [size[None]], GATHER)[0][:id])
        part = slice(start, start + size)
        before, after = [slice(None)] * axis, [slice(None)] * (-1 - axis)
        return total[(*before, part) if axis >= 0 else (..., part, *after)]

    return [
        own_part(next(totals), x) if w and how != FIRST else None for x, w in zip(operands, wanted)
    ]


_COLLECTIVES = {
    how: Op(
        name,
        {"*value": EACH},
        lambda *values, how, axis, **_: [_result(value, how, axis) for value in values],
        pullback=_collective_pullback,
        control=_Collective,
        across_replicas=True,
        run=_collective_run,
    )
    for how, name in {SUM: "all_reduce", GATHER: "all_gather", FIRST: "broadcast"}.items()
}


def _across(
    group: ReplicaGroup, tensors: Sequence[Any], how: str, axis: int = 0, target: Cell | None = None
) -> list[Tensor]:
    """A collective. If the result is to be assigned, all replicas must have the same `target`."""
    if group.size == 1 or not tensors:
        return list(tensors)
    return _COLLECTIVES[how](*tensors, group=group, how=how, axis=axis, target=target)


def variable_sync_on_read_context() -> AbstractContextManager[None]:
    """In this block of a step, an ON_READ variable gives the value of all replicas together."""
    watching = (context.turn.synced,) if context.turn and context.graph is None else ()
    return setting(syncs_reads=True, tapes=context.tapes + watching)


class ReplicaContext:
    """What tf.distribute.get_replica_context gives inside a step.

    >>> tf.distribute.get_replica_context().num_replicas_in_sync
    1
    """

    def __init__(self, strategy: Any) -> None:
        self.strategy = strategy

    @property
    def num_replicas_in_sync(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        """An int32 scalar, from 0 up over the replicas of all workers."""
        return self.strategy._group.id.read()

    def all_reduce(self, reduce_op: object, value: object, options: object = None) -> Any:
        """The sum or the mean over all replicas of each tensor in `value`. It has a gradient."""
        group, mean = self.strategy._group, as_reduce_op(reduce_op, "all_reduce") is ReduceOp.MEAN
        leaves = [
            x if isinstance(x, IndexedSlices) else as_tensor(x, op="all_reduce", argument="value")
            for x in nest.flatten(value)
        ]
        sparse = [p for x in leaves if isinstance(x, IndexedSlices) for p in (x.values, x.indices)]
        sums = iter(_across(group, [x for x in leaves if not isinstance(x, IndexedSlices)], SUM))
        rows = iter(_across(group, sparse, GATHER))

        def result(leaf: object) -> Any:
            total = next(rows if isinstance(leaf, IndexedSlices) else sums)
            total = total / group.size if mean else total
            if isinstance(leaf, IndexedSlices):
                return IndexedSlices(total, next(rows), leaf.dense_shape)
            return total

        return nest.pack_sequence_as(value, [result(leaf) for leaf in leaves])

    def all_gather(self, value: object, axis: int, options: object = None) -> Any:
        """Each tensor in `value`, of all replicas, joined along `axis`. It has a gradient."""
        tensors = [as_tensor(x, op="all_gather", argument="value") for x in nest.flatten(value)]
        axis = static_int(axis, "all_gather", "axis")
        return nest.pack_sequence_as(value, _across(self.strategy._group, tensors, GATHER, axis))

    def merge_call(self, merge_fn: Any, args: Any = (), kwargs: Any = None) -> Any:
        """With one replica, `merge_fn(strategy, *args, **kwargs)`. With more, it raises."""
        if self.num_replicas_in_sync == 1:
            with setting(replica=None):
                return merge_fn(self.strategy, *args, **(kwargs or {}))
        raise UnimplementedError(
            "merge_call: replicas run as one program, which has no place outside them all. Use "
            "all_reduce or all_gather, or return the values and go on after strategy.run."
        )

    def _check_owned(self, variable: Variable) -> None:
        if variable._cell not in self.strategy._group.numbers and self.num_replicas_in_sync > 1:
            raise ArgumentError(
                f"{variable.name} was made outside this strategy's scope, so its replicas cannot "
                "change it. Make it under `with strategy.scope():`."
            )

    def _read(self, variable: Variable) -> Tensor:
        group, own = self.strategy._group, variable._cell.read()
        if not context.syncs_reads or (how := group.merging(variable._cell)) == FIRST:
            return own
        (total,) = _across(group, [own], SUM, target=variable._cell)
        return total if how == SUM else total / group.size

    def _with_sums(self, step: Callable[[Any], None], gradients: object) -> None:
        totals = self.all_reduce(ReduceOp.SUM, gradients)
        with setting(replica=None):  # every replica now computes the same
            step(totals)

    def _update_variable(
        self, variable: Variable, op: Op | None, operands: Any, attrs: Any
    ) -> None:
        group, how = self.strategy._group, variable.aggregation
        in_step = context.graph is not None or context.turn is not None
        on_read = is_on_read(variable)
        if variable._strategy is not self.strategy and op in (ASSIGN_ADD, ASSIGN_SUB):
            how, on_read = VariableAggregation.SUM, False  # each replica adds to the one variable
        elif in_step:
            self._check_owned(variable)
        together = in_step and group.size > 1 and not on_read
        if together and how in (VariableAggregation.SUM, VariableAggregation.MEAN):
            if len(operands) != 1:
                raise UnimplementedError(
                    f"{variable.name} has aggregation {how.name}, so a step can assign only to all "
                    "of it. Use assign, assign_add or assign_sub."
                )
            (total,) = _across(group, operands, SUM, target=variable._cell)
            operands = [total / group.size if how is VariableAggregation.MEAN else total]
        with setting(replica=None):
            variable._update(op, *operands, **attrs)
            if together and how is VariableAggregation.ONLY_FIRST_REPLICA:
                first = _across(group, [variable.read_value()], FIRST, target=variable._cell)
                variable._update(None, *first)
