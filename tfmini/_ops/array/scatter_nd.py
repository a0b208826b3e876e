"""scatter_nd and its kin: a tensor with other values at some coordinates."""

from __future__ import annotations

from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.indices import as_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.create import zeros
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.scatter import SCATTER, policy_attrs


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


@dispatchable
def tensor_scatter_nd_add(
    tensor: Operand,
    indices: Operand,
    updates: Operand,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with `updates` added at some coordinates, which may repeat.

    >>> tf.tensor_scatter_nd_add([1, 1, 1], [[2], [2]], [2, 3]).numpy().tolist()
    [1, 1, 6]
    """
    return _scatter("tensor_scatter_nd_add", "add", tensor, indices, updates, bad_indices_policy)


@dispatchable
def tensor_scatter_nd_sub(
    tensor: Operand,
    indices: Operand,
    updates: Operand,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with `updates` subtracted at some coordinates, which may repeat.

    >>> tf.tensor_scatter_nd_sub([1, 1, 1], [[2], [2]], [2, 3]).numpy().tolist()
    [1, 1, -4]
    """
    return _scatter(
        "tensor_scatter_nd_sub", "subtract", tensor, indices, updates, bad_indices_policy
    )


@dispatchable
def tensor_scatter_nd_min(
    tensor: Operand,
    indices: Operand,
    updates: Operand,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with `updates` at some coordinates, wherever they are less.

    >>> tf.tensor_scatter_nd_min([1, 1, 1], [[2], [2]], [2, 3]).numpy().tolist()
    [1, 1, 1]
    """
    return _scatter("tensor_scatter_nd_min", "min", tensor, indices, updates, bad_indices_policy)


@dispatchable
def tensor_scatter_nd_max(
    tensor: Operand,
    indices: Operand,
    updates: Operand,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with `updates` at some coordinates, wherever they are greater.

    >>> tf.tensor_scatter_nd_max([1, 1, 1], [[2], [2]], [2, 3]).numpy().tolist()
    [1, 1, 3]
    """
    return _scatter("tensor_scatter_nd_max", "max", tensor, indices, updates, bad_indices_policy)
