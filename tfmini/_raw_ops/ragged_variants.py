"""Ragged tensors as variants, which is how TensorFlow's map_fn takes them through a loop.

One tensor is a list of its values and splits. A batch of them is anything with `read` and `size`.
"""

from __future__ import annotations

from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._graph.control.lists import ELEMENT, PUT, boxed
from tfmini._raw_ops.table import raw_op, whole


def _parts(x: Any) -> tuple[Any, Tensor]:
    return ([], x) if isinstance(x, Tensor) else (list(x.nested_row_splits), x.flat_values)


def encoded(x: object) -> Tensor:
    (splits, values), items = _parts(x), Tensor(boxed([]))
    for position, part in enumerate([values, *splits]):
        items = PUT(items, position, part, how="grow")
    return items


class Rows:
    """A ragged tensor in the place of the list of its rows."""

    def __init__(self, whole: Any) -> None:
        self.whole = whole

    def size(self) -> Tensor:
        return tf.cast(self.whole.nrows(), tf.int32)

    def read(self, index: Tensor) -> Tensor:
        return encoded(self.whole[index])


@raw_op("Shape")
def _shape(x: Any, out_type: DType) -> Tensor:
    return x.size()[None] if isinstance(x, Rows | tf.TensorArray) else tf.shape(x, out_type)


@raw_op("RaggedTensorToVariant")
def _to_variant(x: object, batched_input: bool) -> Rows | Tensor:
    return Rows(x) if batched_input else encoded(x)


@raw_op("RaggedTensorFromVariant")
def _from_variant(
    x: Any, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType, Tsplits: DType
) -> tuple[Any, Tensor]:
    def decoded(items: Tensor, rank: int) -> Any:
        values = ELEMENT(items, 0, dtype=Tvalues, shape=tf.TensorShape(None))
        vector = tf.TensorShape([None])
        splits = [ELEMENT(items, at + 1, dtype=Tsplits, shape=vector) for at in range(rank)]
        return whole(splits, values)

    if isinstance(x, Rows):
        return _parts(x.whole)
    if isinstance(x, Tensor):
        return _parts(decoded(x, output_ragged_rank))
    rank = output_ragged_rank - 1
    row = tf.RaggedTensorSpec(None, Tvalues, rank, Tsplits)
    return _parts(
        tf.map_fn(lambda at: decoded(x.read(at), rank), tf.range(x.size()), fn_output_signature=row)
    )
