"""The stages that join elements into batches."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfmini._core import limits
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, int64
from tfmini._core.errors import ArgumentError, DataLossError, ShapeError, brief, must_be
from tfmini._core.indices import static_index
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, stacked
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._data import elements
from tfmini._data.elements import Arrays, Structure
from tfmini._data.rewriting import blocks
from tfmini._data.stages import AUTOTUNE, IteratorContext, Stage, at_least
from tfmini._data.threads import autotuned, in_order, thread_count
from tfmini._ops.array.create import get_static_value, zeros

Join = Callable[[list[Arrays]], Arrays]


class PaddingError(DataLossError, ShapeError):
    """An element is larger than its padded shape. TensorFlow calls that a loss of data."""


def stacker(spec: Structure) -> Join:
    places = elements.places(spec)

    def of_scalars(column: Sequence[np.ndarray]) -> np.ndarray:
        if column[0].dtype != object:
            return np.array(column)
        return np.fromiter(map(np.ndarray.item, column), object, len(column))

    if all(isinstance(leaf, TensorSpec) and leaf.shape.rank == 0 for _, leaf, _ in places):
        return lambda rows: [*map(of_scalars, zip(*rows))]

    def join(rows: list[Arrays]) -> Arrays:
        batch: Arrays = []
        for path, leaf, part in places:
            try:
                batch += leaf._stack([row[part] for row in rows] if len(places) > 1 else rows)
            except ShapeError as error:
                raise error._reworded(f"batch: {path} ") from None
        return batch

    return join


def _batches(
    source: Stage, op: str, size: int, drop: bool, calls: int | None, join: Join, whole: bool
) -> Stage:
    """With `whole`, a source that can look up a batch at once does so."""
    at_least(1, size, op, "batch_size")
    threads, lookup = thread_count(calls, op), source.lookup if whole else None

    def items(run: IteratorContext) -> Iterator[Arrays]:
        if source.chain and (most := source.chain.block_size(size)):
            return blocks.batches(
                blocks.blocks(source.chain, run, most, size), size, drop, join, whole
            )
        given = source.items(run) if lookup else source.rows(run)

        def step() -> list[Any] | None:
            group = list(itertools.islice(given, min(size, sys.maxsize)))
            return group if len(group) >= (size if drop else 1) else None

        if calls == AUTOTUNE:
            return autotuned(run, lookup or join, iter(step, None))
        return in_order(run, lookup or join, iter(step, None), threads)

    count = source.count
    count = count if count < 0 else count // size if drop else -(-count // size)
    return Stage(count, items, threaded=bool(threads))


def batch(source: Stage, size: int, drop: bool, calls: int | None, spec: Structure) -> Stage:
    whole = elements.is_stacked_by_parts(spec)
    return _batches(source, "batch", size, drop, calls, stacker(spec), whole)


def batch_spec(spec: Structure, size: object, drop: object) -> Structure:
    length = size if drop is True and isinstance(size, int) and size > 0 else None
    return elements.rebatched(spec, "batch", lambda leaf: leaf._batch(length))


def as_ragged(
    spec: Structure, splits_dtype: object
) -> tuple[Structure, Callable[..., object] | None]:
    """`spec` with its open dense leaves ragged, and a function for `map`, if any is needed."""
    from tfmini._ops.ragged import RaggedTensor, RaggedTensorSpec

    def leaf_spec(path: str, leaf: object) -> Any:
        if not isinstance(leaf, TensorSpec) or leaf.shape.is_fully_defined():
            return leaf
        if leaf.shape.rank is None:
            raise ShapeError(f"ragged_batch: the rank of {path} is unknown. Use tf.ensure_shape.")
        last = max(axis for axis, size in enumerate(leaf.shape) if size is None)
        return RaggedTensorSpec(leaf.shape, leaf.dtype, last, splits_dtype)

    old = elements.leaves(spec)
    new = [*map(leaf_spec, elements.paths(spec), old)]
    ranks = [0 if a is b else b.ragged_rank for a, b in zip(old, new)]

    def convert(*element: Structure) -> Structure:
        leaves = [
            RaggedTensor.from_tensor(x, ragged_rank=k, row_splits_dtype=splits_dtype) if k else x
            for x, k in zip(elements.leaves(element), ranks)
        ]
        return elements.with_leaves(spec, leaves)

    return elements.with_leaves(spec, new), convert if any(ranks) else None


class Padding:
    """The checked `padded_shapes` and `padding_values`. `spec` is that of a padded element."""

    def __init__(self, op: str, spec: Structure, shapes: Structure, values: Structure) -> None:
        self.op, self.paths, specs = op, elements.paths(spec), elements.leaves(spec)
        for path, leaf in zip(self.paths, specs):
            if elements.as_dense(leaf) is None:
                raise ArgumentError(
                    f"{op}: {path} is of {leaf}, and only dense tensors can be padded. Use "
                    "batch, or make it dense first."
                )
        given, fills = [leaf.shape for leaf in specs], [values] * len(specs)
        if shapes is not None:
            given = self._like(spec, shapes, "padded_shapes")
        if elements.children(values) is not None:
            fills = self._like(spec, values, "padding_values")
        static, sizes = zip(*map(self._shape, self.paths, specs, given))
        self.tensors = [*sizes, *map(self._fill, self.paths, specs, fills)]
        padded = [TensorSpec(shape, leaf.dtype) for shape, leaf in zip(static, specs)]
        self.spec = elements.with_leaves(spec, padded)

    def _like(self, spec: Structure, given: Structure, argument: str) -> list[Any]:
        found = elements.leaves_like(spec, given)
        if found is None:
            raise must_be(self.op, argument, given, f"nested as the elements are: {spec}")
        return found

    def _shape(self, path: str, spec: TensorSpec, given: Any) -> tuple[TensorShape, Tensor]:
        """The static padded shape, and its sizes as a tensor with -1 for the longest."""
        if given is None or (isinstance(given, TensorShape) and given.rank is None):
            raise ShapeError(
                f"{self.op}: the rank to pad {path} to is unknown. Pass `padded_shapes` with None "
                "for each size that varies, or declare the rank with tf.ensure_shape."
            )
        if isinstance(given, list | tuple | TensorShape):
            given = [-1 if size is None else size for size in given]
        elif not converts_to_tensor(given) and np.ndim(given) == 0:
            given = [given]
        sizes = as_tensor(given, hint=int64, op=self.op, argument="padded_shapes")
        if not sizes.dtype.is_integer or sizes.shape.rank != 1 or sizes.shape[0] is None:
            raise ArgumentError(
                f"{self.op}: `padded_shapes` has {brief(given)} for {path}, but a shape is a list "
                "of integers and None."
            )
        known = get_static_value(sizes, partial=True)
        known = [None] * sizes.shape[0] if known is None else known.tolist()
        shape = TensorShape([None if size == -1 else size for size in known])
        if spec.shape.rank is not None and (
            shape.rank != spec.shape.rank
            or any(m is not None and n is not None and m < n for m, n in zip(shape, spec.shape))
        ):
            raise ShapeError(
                f"{self.op}: {path} has shape {spec.shape}, which cannot be padded to {shape}. "
                "Give `padded_shapes` its rank, without the batch axis, and no smaller size."
            )
        return shape, sizes

    def _fill(self, path: str, spec: TensorSpec, given: Structure) -> Tensor:
        if given is None:
            return zeros([], spec.dtype)
        fill = as_tensor(given, spec.dtype, op=f"{self.op}: for {path}", argument="padding_values")
        if fill.shape.rank:
            raise ShapeError(
                f"{self.op}: `padding_values` has shape {fill.shape} for {path}, but must be a "
                "scalar. For several components write a tuple or a dict."
            )
        return fill

    def joiner(self, arrays: Arrays, open_size: int = -1) -> Join:
        """Given the values of `tensors`. Sizes that were left open are padded to `open_size`."""
        count = len(self.paths)
        shapes = [[open_size if n < 0 else n for n in each.tolist()] for each in arrays[:count]]
        how = self.paths, [fill.dtype for fill in self.tensors[count:]], shapes, arrays[count:]
        return lambda rows: list(map(self._pad, *how, zip(*rows)))

    def _pad(
        self, path: str, dtype: DType, wanted: list[int], fill: np.ndarray, arrays: Any
    ) -> np.ndarray:
        shapes = [array.shape for array in arrays]
        longest = tuple(map(max, zip(*shapes)))
        if set(map(len, shapes)) != {len(wanted)} or not _fits(longest, wanted):
            misfit = next(shape for shape in shapes if not _fits(shape, wanted))
            raise PaddingError(
                f"{self.op}: {path} has shape {list(misfit)}, which cannot be padded to "
                f"{[None if n < 0 else n for n in wanted]}. Write None in `padded_shapes` to pad "
                "to the longest, or cut the elements first."
            )
        sizes = tuple([seen if n < 0 else n for n, seen in zip(wanted, longest)])
        if shapes.count(sizes) == len(shapes):
            return stacked(arrays)
        limits.check_memory(Value(dtype, (len(arrays), *sizes)))
        padded: Any = np.full((len(arrays), *sizes), fill, fill.dtype)
        corners = zip(range(len(arrays)), *[map(slice, axis) for axis in zip(*shapes)])
        for corner, array in zip(corners, arrays):
            padded[corner] = array
        return padded


def _fits(shape: tuple[int, ...], wanted: list[int]) -> bool:
    return len(shape) == len(wanted) and not any(0 <= m < n for m, n in zip(wanted, shape))


def padded_batch(source: Stage, size: int, drop: bool, arrays: Arrays, padding: Padding) -> Stage:
    return _batches(source, padding.op, size, drop, None, padding.joiner(arrays), whole=False)


def as_sparse(spec: Any, row_shape: Any) -> Callable[[Tensor], object]:
    """A function from an element to a SparseTensor of `row_shape` that holds all its values."""
    from tfmini._ops.sparse.tensor import within  # which loads on first use

    op = "sparse_batch"
    if elements.as_dense(spec) is None:
        raise ArgumentError(f"{op}: each element must be one tensor, but is {spec}.")
    sizes = static_index([-1 if n is None else n for n in row_shape], op, "row_shape")
    if spec.shape.rank not in (len(sizes), None) or min(sizes, default=0) < -1:
        raise ShapeError(f"{op}: `row_shape` is {list(sizes)}, for elements of shape {spec.shape}.")
    return lambda x: within(x, sizes, op)
