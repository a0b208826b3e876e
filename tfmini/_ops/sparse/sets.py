"""Ops on the sets and the sequences along the last axis of sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import limits, rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INTEGER, STRING, DTypeSet, float32, int32, int64
from tfmini._core.errors import InvalidArgumentError, ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Size, is_known, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.create import ones_like
from tfmini._ops.families import named
from tfmini._ops.sparse.arithmetic import reduce_sum
from tfmini._ops.sparse.counting import all_present
from tfmini._ops.sparse.tensor import SparseTensor, sparse_input

_PLACES = DTypeSet(int64, shared=False)


def _two_sparse(family: DTypeSet) -> dict[str, DTypeSet]:
    parts = {"indices": _PLACES, "values": family, "dense_shape": _PLACES}
    return {f"{side}.{name}": each for side in "ab" for name, each in parts.items()}


def _rank(parts: tuple[Value, ...]) -> Size:
    a, b = [rules.with_rank(parts[at].shape, 1, "dense_shape")[0] for at in (2, 5)]
    rank = rules.merge_size(a, b, "the ranks of the operands")
    if is_known(rank) and rank < 2:
        raise ShapeError("the operands must have rank 2 or more. Add a first axis.")
    return rank


def _groups(op: str, indices: Array, shape: Array, outer: Array, validate: bool) -> Array:
    """The row-major number, within `outer`, of all but the last of each element's indices."""
    if ((indices < 0) | (indices >= shape)).any():
        raise InvalidArgumentError(f"{op}: an index is out of range for shape {shape.tolist()}.")
    groups = np.ravel_multi_index(tuple(indices.T[:-1]), np.maximum(outer, 1))
    steps = np.diff(groups)
    if validate and ((steps < 0) | ((steps == 0) & (np.diff(indices[:, -1]) <= 0))).any():
        raise InvalidArgumentError(f"{op}: the indices are out of order. Use tf.sparse.reorder.")
    return groups


def _coded(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The distinct values of both, sorted, and each one's place among them."""
    kinds, codes = np.unique(np.concatenate([a, b]), return_inverse=True)
    return kinds, codes[: len(a)], codes[len(a) :]


def _set_rule(*parts: Value, **_: object) -> list[Value]:
    count, rank = unknown(), _rank(parts)
    return [Value(int64, (count, rank)), Value(parts[1].dtype, (count,)), Value(int64, (rank,))]


_SET_FUNCTIONS: Any = {"a-b": np.setdiff1d, "intersection": np.intersect1d, "union": np.union1d}


def _set_kernel(xp: Namespace, *parts: Array, operation: str, validate: bool) -> list[Array]:
    a_indices, a, a_shape, b_indices, b, b_shape = parts
    outer = a_shape[:-1]
    if (outer != b_shape[:-1]).any():
        raise ShapeError(
            f"sets: the shapes {a_shape.tolist()} and {b_shape.tolist()} may differ only last."
        )
    kinds, *codes = _coded(a, b)
    used, *groups = _coded(
        _groups("sets", a_indices, a_shape, outer, validate),
        _groups("sets", b_indices, b_shape, outer, validate),
    )
    width = max(len(kinds), 1)
    keys = _SET_FUNCTIONS[operation](*(g * width + c for g, c in zip(groups, codes)))
    rows = keys // width
    places = np.arange(len(rows)) - rows.searchsorted(rows)
    indices = np.column_stack([*np.unravel_index(used[rows], np.maximum(outer, 1)), places])
    return [indices, kinds[keys % width], np.append(outer, places.max(initial=-1) + 1)]


_SETS = Op("sets", _two_sparse(INTEGER | STRING), _set_rule, _set_kernel, runs_on="host")


def _combined(op: str, operation: str, a: Any, b: Any, validate: bool) -> SparseTensor:
    x, y = all_present(a, op, "a"), all_present(b, op, "b")
    made = _SETS(*x._components(), *y._components(), operation=operation, validate=bool(validate))
    return SparseTensor._of(made[0], made[1], made[2], x.shape[:-1] + [None])


def _of_two(op: str, where: str, result: list[int]) -> Callable[..., SparseTensor]:
    summary = f"Along the last axis, the values that are in {where}, sorted."

    @dispatchable
    @named(op, summary, f"tf.sets.{op}([[3, 1]], [[1, 2]]).values", result)
    def function(
        a: SparseTensor | Operand, b: SparseTensor | Operand, validate_indices: bool = True
    ) -> SparseTensor:
        return _combined(op, op, a, b, validate_indices)

    return function


union, intersection = _of_two("union", "either", [1, 2, 3]), _of_two("intersection", "both", [1])


@dispatchable
def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """Along the last axis, the values that only `a` has, or without `aminusb` only `b`, sorted.

    >>> tf.sets.difference([[3, 1]], [[1, 2]]).values.numpy().tolist()
    [3]
    """
    a, b = (a, b) if aminusb else (b, a)
    return _combined("difference", "a-b", a, b, validate_indices)


@dispatchable
def size(a: SparseTensor, validate_indices: bool = True) -> Tensor:
    """The number of distinct values along the last axis.

    >>> tf.sets.size(tf.sparse.from_dense([[3, 3, 1]])).numpy().tolist()
    [2]
    """
    each = _combined("size", "union", sparse_input(a, "size", "a"), a, validate_indices)
    return reduce_sum(each.with_values(ones_like(each.values, int32)), -1)


def _distance_rule(*parts: Value, normalize: bool) -> Value:
    rank = _rank(parts)
    sizes = parts[2].elements, parts[5].elements
    if not is_known(rank):
        return Value(float32, None)
    if sizes[0] is None or sizes[1] is None:
        return Value(float32, rules.unknown_sizes(rank - 1))
    pairs = zip(sizes[0][:-1], sizes[1][:-1])
    return Value(float32, tuple(max(p) if all(map(is_known, p)) else unknown() for p in pairs))


def _levenshtein(a: Array, b: Array, a_lengths: Array, b_lengths: Array) -> Array:
    """The distances between the rows of two padded matrices, all rows at once."""
    steps = np.arange(b.shape[1] + 1, dtype=np.int32)
    row, found = np.tile(steps, (len(a), 1)), b_lengths.copy()
    for i in range(a.shape[1]):
        row[:, 1:] = np.minimum(row[:, 1:] + 1, row[:, :-1] + (a[:, i, None] != b))
        row[:, 0] = i + 1
        row = np.minimum.accumulate(row - steps, 1) + steps
        done = np.flatnonzero(a_lengths == i + 1)
        found[done] = row[done, b_lengths[done]]
    return found


def _distance_kernel(xp: Namespace, *parts: Array, normalize: bool) -> Array:
    outer = np.maximum(parts[2][:-1], parts[5][:-1])
    limits.check_memory(Value(int64, tuple(outer.tolist())), "edit_distance")
    count, codes = math.prod(outer.tolist()), _coded(parts[1], parts[4])[1:]
    groups = [_groups("edit_distance", parts[at], parts[at + 2], outer, True) for at in (0, 3)]
    lengths = [np.bincount(each, minlength=count) for each in groups]
    starts, found = [each.cumsum() - each for each in lengths], np.maximum(*lengths)
    # Pairs of like lengths go together, so that padding at most doubles each side.
    bits = [np.frexp(each)[1] for each in lengths]
    classes = np.where(np.minimum(*lengths) > 0, bits[0] * 64 + bits[1], 0)
    for kind in set(classes.tolist()) - {0}:
        rows = np.flatnonzero(classes == kind)
        a, b = (
            values.take(first[rows, None] + np.arange(n[rows].max()), mode="clip")
            for values, first, n in zip(codes, starts, lengths)
        )
        found[rows] = _levenshtein(a, b, lengths[0][rows], lengths[1][rows])
    return (np.where(found, found / lengths[1], 0) if normalize else found).reshape(outer)


_DISTANCE = Op("edit_distance", _two_sparse(ANY), _distance_rule, _distance_kernel, runs_on="host")


@dispatchable
def edit_distance(
    hypothesis: SparseTensor,
    truth: SparseTensor,
    normalize: bool = True,
    name: str | None = "edit_distance",
) -> Tensor:
    """The Levenshtein distances along the last axis, by default over the lengths of `truth`.

    >>> tf.edit_distance(*map(tf.sparse.from_dense, ([[1, 2, 3]], [[1, 3]]))).numpy().tolist()
    [0.5]
    """
    op = "edit_distance"
    x, y = sparse_input(hypothesis, op, "hypothesis"), sparse_input(truth, op, "truth")
    return _DISTANCE(*x._components(), *y._components(), normalize=bool(normalize))
