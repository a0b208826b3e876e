"""Looking up and combining the embeddings of a varying number of ids."""

from __future__ import annotations

import math

from tfmini._core.composite import Composite
from tfmini._core.dispatch import dispatchable
from tfmini._core.errors import ShapeError
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.arguments import one_of
from tfmini._ops.array.join import concat
from tfmini._ops.array.masks import boolean_mask
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.nn.layers import embedding_lookup
from tfmini._ops.sparse import arranging
from tfmini._ops.sparse.arithmetic import along_first, combined
from tfmini._ops.sparse.counting import as_sparse
from tfmini._ops.sparse.tensor import SparseTensor, sizes_of, sparse_input


def _operands(
    op: str, ids: Composite, weights: object, combiner: str
) -> tuple[SparseTensor, Tensor | None]:
    one_of(op, "combiner", combiner, ("sum", "mean", "sqrtn"))
    found = sparse_input(as_sparse(ids), op, "the ids")
    if weights is None:
        return found, None
    values = sparse_input(as_sparse(weights), op, "the weights").values
    if not values.shape.is_compatible_with(found.values.shape):
        raise ShapeError(f"{op}: there are {values.shape} weights for {found.values.shape} ids.")
    return found, values


@dispatchable
def embedding_lookup_sparse(
    params: Operand,
    sp_ids: Composite,
    sp_weights: Composite | None,
    combiner: str | None = None,
    max_norm: Operand | None = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """For each row of sparse or ragged ids, up to the last with any, the mean of their embeddings.

    >>> tf.nn.embedding_lookup_sparse(tf.eye(2), tf.ragged.constant([[0, 1]]), None).numpy()
    array([[0.5, 0.5]], dtype=float32)
    """
    ids, weights = _operands("embedding_lookup_sparse", sp_ids, sp_weights, combiner or "mean")
    found, rows = embedding_lookup(params, ids.values, max_norm), ids.indices[:, 0]
    return combined(found, weights, rows, runs.greatest(rows, -1) + 1, combiner or "mean")


@dispatchable
def safe_embedding_lookup_sparse(
    embedding_weights: Operand,
    sparse_ids: Composite,
    sparse_weights: Composite | None = None,
    combiner: str = "mean",
    default_id: int | None = None,
    max_norm: Operand | None = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """As embedding_lookup_sparse along the last axis, less negative ids. Empty rows give zeros.

    Unless `combiner` is "sum", ids whose weight is not above 0 are left out too.

    >>> ids = tf.ragged.constant([[1], [-1]])
    >>> tf.nn.safe_embedding_lookup_sparse(tf.eye(2), ids).numpy().tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    op = "safe_embedding_lookup_sparse"
    ids, weights = _operands(op, sparse_ids, sparse_weights, combiner)
    *outer, last = sizes_of(ids, op)
    count = math.prod(outer)
    rows = (ids if len(outer) == 1 else arranging.reshape(ids, [count, last])).indices[:, 0]
    valid = ids.values >= 0
    if weights is not None:
        valid = valid if combiner == "sum" else valid & (weights > 0)
        weights = boolean_mask(weights, valid)
    rows = boolean_mask(rows, valid)
    found = embedding_lookup(embedding_weights, boolean_mask(ids.values, valid), max_norm)
    result = combined(found, weights, rows, count, combiner)
    if default_id is not None:
        default = embedding_lookup(embedding_weights, [default_id], max_norm)
        result = select(along_first(runs.tally(rows, count) == 0, result), default, result)
    return reshape(result, concat([outer, runs.sizes_of(result)[1:]], 0))
