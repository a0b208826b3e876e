"""scatter_nd and its kin: a tensor with other values at some coordinates."""

from __future__ import annotations

from collections.abc import Callable

from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.indices import as_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.create import zeros
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.scatter import SCATTER, policy_attrs
from tfmini._ops.families import named


def _scatter(
    op: str, how: str, tensor: Operand, indices: Operand, updates: Operand, policy: str = ""
) -> Tensor:
    tensor, updates = as_tensors(op, tensor=tensor, updates=updates)
    return SCATTER(tensor, as_indices(indices, op), updates, how=how, **policy_attrs(op, policy))


@dispatchable
def scatter_nd(
    indices: Operand,
    updates: Operand,
    shape: Operand,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Zeros of `shape`, with `updates` added at the coordinates in the last axis of `indices`.

    >>> tf.scatter_nd([[2], [0], [2]], [1, 2, 3], [4]).numpy().tolist()
    [2, 0, 4, 0]
    """
    updates = as_tensor(updates, op="scatter_nd", argument="updates")
    how = "max" if updates.dtype.is_bool else "add"
    blank = zeros(as_index(shape, "scatter_nd", "shape"), updates.dtype)
    return _scatter("scatter_nd", how, blank, indices, updates, bad_indices_policy)


@dispatchable
def tensor_scatter_nd_update(
    tensor: Operand, indices: Operand, updates: Operand, name: str | None = None
) -> Tensor:
    """A copy of `tensor` with `updates` at some coordinates.

    >>> tf.tensor_scatter_nd_update([1, 1, 1], [[2]], [5]).numpy().tolist()
    [1, 1, 5]
    """
    return _scatter("tensor_scatter_nd_update", "set", tensor, indices, updates)


def _combining(how: str, where: str, result: list[int]) -> Callable[..., Tensor]:
    op, summary = f"tensor_scatter_nd_{how[:3]}", f"A copy of `tensor` with `updates` {where}."

    @dispatchable
    @named(op, summary, f"tf.{op}([1, 1, 1], [[2], [2]], [2, 3])", result)
    def function(
        tensor: Operand,
        indices: Operand,
        updates: Operand,
        bad_indices_policy: str = "",
        name: str | None = None,
    ) -> Tensor:
        return _scatter(op, how, tensor, indices, updates, bad_indices_policy)

    return function


_AT = "at some coordinates"
tensor_scatter_nd_add = _combining("add", f"added {_AT}, which may repeat", [1, 1, 6])
tensor_scatter_nd_sub = _combining("subtract", f"subtracted {_AT}, which may repeat", [1, 1, -4])
tensor_scatter_nd_min = _combining("min", f"{_AT}, wherever they are less", [1, 1, 1])
tensor_scatter_nd_max = _combining("max", f"{_AT}, wherever they are greater", [1, 1, 3])
