"""map_fn where the rows or the results are ragged or sparse, and so differ in size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfmini._core import nest
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor
from tfmini._graph import autograph
from tfmini._graph.control.loops import repeated
from tfmini._graph.control.tensor_array import TensorArray
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.join import concat
from tfmini._ops.array.pad import pad
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.reductions import reduce_max
from tfmini._ops.ragged.tensor import RaggedTensor, assembled, row_count, with_ragged_rank
from tfmini._ops.sparse.arranging import retain
from tfmini._ops.sparse.tensor import SparseTensor, SparseTensorSpec, sizes_of


def _count(x: Any) -> runs.Count:
    return sizes_of(x, "map_fn")[0] if isinstance(x, SparseTensor) else row_count(x)


def _row(x: Any, step: Tensor) -> Any:
    if not isinstance(x, SparseTensor):
        return x[step]
    own = retain(x, x.indices[:, 0] == cast(step, int64))
    return SparseTensor(own.indices[:, 1:], own.values, sizes_of(x, "map_fn")[1:])


def _row_spec(x: Any) -> TypeSpec:
    return TensorSpec(None, x.dtype) if isinstance(x, Tensor) else x._type_spec._unbatch()


def _pieces(spec: Any, x: Any, step: Tensor) -> list[Tensor]:
    """Tensors that `_joined` takes, once they are concatenated over all steps."""
    sparse, depth = isinstance(spec, SparseTensorSpec), getattr(spec, "ragged_rank", 0)
    if not isinstance(x, RaggedTensor | SparseTensor):
        x = as_tensor(x, hint=spec.dtype, op="map_fn", argument="fn(...)")
    too_ragged = getattr(x, "ragged_rank", 0) > depth
    if too_ragged or sparse != isinstance(x, SparseTensor) or x.dtype is not spec.dtype:
        raise ArgumentError(
            f"map_fn: `fn` returns {brief(x)}, which does not fit {spec}. Describe one of its "
            "results in `fn_output_signature`."
        )
    if sparse:
        indices = pad(x.indices, [[0, 0], [1, 0]], constant_values=cast(step, int64))
        return [indices, x.values, x.dense_shape[None]]
    if isinstance(spec, TensorSpec):
        return [x[None]]
    count = as_tensor([row_count(x)], int64)
    if not depth:
        return [x, count]
    x = with_ragged_rank(x, depth, int64)
    return [x.flat_values, count, *x.nested_row_lengths()]


def _joined(spec: Any, pieces: list[Tensor], count: runs.Count) -> Any:
    if isinstance(spec, TensorSpec):
        pieces[0].set_shape([count if isinstance(count, int) else None] + pieces[0].shape[1:])
        return pieces[0]
    if isinstance(spec, SparseTensorSpec):
        sizes = concat([[count], maximum(reduce_max(pieces[2], 0), 0)], 0)
        return SparseTensor(pieces[0], pieces[1], sizes)
    flat, *lengths = pieces
    lengths[0].set_shape([count if isinstance(count, int) else None])
    splits = [cast(runs.splits_of(each), spec.row_splits_dtype) for each in lengths]
    return assembled(flat, splits, [None] * len(splits))


def _arrays(spec: Any, count: runs.Count) -> list[TensorArray]:
    """One for each of the `_pieces`."""
    depth = getattr(spec, "ragged_rank", -1) + 1
    kinds = [(spec.dtype, [None] + spec.shape[depth:])] + [(int64, [None])] * depth
    if isinstance(spec, SparseTensorSpec):
        kinds = [(int64, [None, None]), (spec.dtype, [None]), (int64, [None, spec.shape.rank])]
    return [TensorArray(dtype, count, infer_shape=False, element_shape=s) for dtype, s in kinds]


def map_rows(fn: Callable[[Any], Any], elems: object, signature: object) -> Any:
    """tf.map_fn, for `elems` or a `signature` with more than dense tensors in them."""

    def converted(x: object) -> Any:
        kept = isinstance(x, RaggedTensor | SparseTensor)
        return x if kept else as_tensor(x, op="map_fn", argument="elems")

    elems = nest.map_structure(converted, elems)
    signature = nest.map_structure(_row_spec, elems) if signature is None else signature
    kinds = nest.flatten(signature)
    specs = [kind if isinstance(kind, TypeSpec) else TensorSpec(None, kind) for kind in kinds]
    count, *others = map(_count, nest.flatten(elems))
    for other in others:
        runs.require(count == other, "map_fn: `elems` have {} and {} rows.", count, other)
    fn = autograph.for_now(fn)
    seen: list[TensorShape] = []  # of an item of each piece

    def body(step: object, arrays: list[list[TensorArray]]) -> list[Any]:
        step = as_tensor(step)
        result = fn(nest.map_structure(lambda x: _row(x, step), elems))
        if found := nest.mismatch(signature, result, False, False):
            raise ArgumentError(f"map_fn: `fn` does not return `fn_output_signature`: {found}.")
        pieces = [_pieces(spec, x, step) for spec, x in zip(specs, nest.flatten(result))]
        seen[:] = [piece.shape[1:] for piece in nest.flatten(pieces)]
        return [nest.map_structure(lambda array, x: array.write(step, x), arrays, pieces)]

    (arrays,) = repeated(count, body, [[_arrays(spec, count) for spec in specs]], "results")
    pieces = nest.map_structure(TensorArray.concat, arrays)
    for piece, shape in zip(nest.flatten(pieces), seen):
        piece.set_shape(TensorShape([None]) + shape)
    joined = [_joined(spec, each, count) for spec, each in zip(specs, pieces)]
    return nest.pack_sequence_as(signature, joined)
