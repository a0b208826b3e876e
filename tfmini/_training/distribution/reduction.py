"""From a value for each replica to one value, outside a step."""

from __future__ import annotations

import math
from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, UnimplementedError, brief
from tfmini._core.sizes import unknown, with_fresh_symbols
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.control.subgraphs import control_op
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.join import concat
from tfmini._ops.array.shapes import shape
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.variables import Variable
from tfmini._training.distribution.collectives import Meeting
from tfmini._training.distribution.group import SUM, ReplicaGroup
from tfmini._training.distribution.turns import added
from tfmini._training.distribution.values import PerReplica, select


def _share_rule(*values: Value, group: ReplicaGroup, axis: int | None, **_: object) -> list[Value]:
    """Other workers' values have the shapes of this one's, but along `axis`."""

    def like(value: Value) -> Value:
        sizes = value.shape and tuple(
            unknown() if axis in (i, i - len(value.shape)) else n for i, n in enumerate(value.shape)
        )
        return Value(value.dtype, with_fresh_symbols(sizes))

    return [like(value) for _ in range(group.workers.count) for value in values]


class _Share(Meeting):
    def drive(self, values: list[Any]) -> list[Any]:
        rows = self.attrs["group"].workers.rows(self.attrs["activity"], [dict(enumerate(values))])
        return [value for row in rows for value in row.values()]


def _pullback(*_: object, activity: str, **__: object) -> list[Any]:
    raise UnimplementedError(
        f"{activity} has no gradient across workers. Use all_reduce in a step."
    )


# An effect: a worker that has no use for the result must still give its part.
_SHARE = control_op("share", _share_rule, _Share, _pullback, effect=True, across_replicas=True)


def _everyone(
    group: ReplicaGroup, tensors: list[Tensor], op: str, axis: int | None = None
) -> list[Tensor]:
    if group.workers.count == 1:
        return tensors
    return _SHARE(*tensors, group=group, activity=op, axis=axis)


def _merging(group: ReplicaGroup, value: Any) -> str | None:
    """How the copies of `value` become one, if it is a variable of the scope."""
    owned = isinstance(value, Variable) and value._cell in group.numbers
    return group.merging(value._cell) if owned else None


def copies(group: ReplicaGroup, value: Any) -> Any:
    """A variable of the scope as the replicas have it when a step begins. Else just `value`."""
    if (how := _merging(group, value)) is None:
        return value
    return PerReplica([zeros_like(value) if id and how == SUM else value for id in group.ids])


def _parts(group: ReplicaGroup, value: object, op: str) -> list[Tensor]:
    return [as_tensor(x, op=op, argument="value") for x in select(value, len(group.devices), op)]


def _is_shared(group: ReplicaGroup, value: object) -> bool:
    """With one replica in a process, its values are plain tensors."""
    return len(group.devices) > 1 and not isinstance(value, PerReplica)


def _sum(group: ReplicaGroup, terms: list[Tensor], op: str) -> Tensor:
    return added(_everyone(group, terms, op), op, "Pass `axis` to reduce over the batch too.")


def reduced(group: ReplicaGroup, value: object, mean: bool, axis: tuple[int, ...] | None) -> Any:
    if mean and axis is None and _merging(group, value) not in (None, SUM):
        return value
    op, value = "strategy.reduce", copies(group, value)
    if axis is None and (group.size == 1 or (mean and _is_shared(group, value))):
        return select(value, len(group.devices), op)[0]
    if axis is None and _is_shared(group, value):
        raise ArgumentError(
            f"{op}: `value` is {brief(value)}, which is no PerReplica, so it has no sum over "
            "replicas. Pass a tensor that the step computes."
        )
    parts = _parts(group, value, op)
    if axis is None:
        total = _sum(group, parts, op)
        return total / group.size if mean else total
    total = _sum(group, [reduce_sum(part, axis) for part in parts], op)
    if not mean:
        return total
    counts = [math.prod([shape(part, int64)[each] for each in axis]) for part in parts]
    return total / cast(_sum(group, [as_tensor(n, int64) for n in counts], op), total.dtype)


def gathered(group: ReplicaGroup, value: object, axis: int) -> Any:
    op, value = "strategy.gather", copies(group, value)
    if group.size == 1 or _is_shared(group, value):
        return select(value, len(group.devices), op)[0]
    return concat(_everyone(group, _parts(group, value, op), op, axis), axis)
