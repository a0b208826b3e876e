"""RaggedFeature: a RaggedTensor from a feature of values, and others that split them into rows."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable
from typing import Any, NamedTuple

from tfmini._core.dtypes import int32, int64
from tfmini._core.errors import must_be
from tfmini._core.tensor import Tensor
from tfmini._ops import runs
from tfmini._ops.array.create import zeros
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_max
from tfmini._ops.ragged import RaggedTensor
from tfmini._ops.ragged.partition import RowPartition
from tfmini._ops.runs import require
from tfmini._ops.sparse.tensor import SparseTensor, sizes_of

RowSplits = namedtuple("RowSplits", "key")
RowLengths = namedtuple("RowLengths", "key")
RowStarts = namedtuple("RowStarts", "key")
RowLimits = namedtuple("RowLimits", "key")
ValueRowIds = namedtuple("ValueRowIds", "key")
_KEYED = RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds
UniformRowLength = namedtuple("UniformRowLength", "length")


class _Fields(NamedTuple):
    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = int32
    validate: bool = False


class RaggedFeature(_Fields):
    """Any number of values, in the rows that `partitions` give, the outermost first.

    >>> tf.io.parse_example([b"", b""], {"tags": tf.io.RaggedFeature(tf.string)})["tags"]
    <tf.RaggedTensor [[], []]>

    The partitions are always checked, whatever `validate` says.
    """

    RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds = _KEYED
    UniformRowLength = UniformRowLength

    def _keys(self, name: str) -> list[tuple[str, Any]]:
        """The features that it is made of, with their dtypes."""
        if not all(isinstance(each, (*_KEYED, UniformRowLength)) for each in self.partitions):
            wanted = "a list of such as tf.io.RaggedFeature.RowLengths(key)"
            raise must_be("RaggedFeature", "partitions", self.partitions, wanted)
        keyed = [(each.key, int64) for each in self.partitions if isinstance(each, _KEYED)]
        return [(self.value_key or name, self.dtype), *keyed]

    def _assembled(self, name: str, parsed: Callable[[str, Any], SparseTensor]) -> RaggedTensor:
        """A row for each Example, from the features of `_keys` as matrices."""
        whole = _rows(parsed(self.value_key or name, self.dtype))
        values, counts = whole.values, whole._rows.row_lengths()
        for each in reversed(self.partitions):
            if isinstance(each, UniformRowLength):
                misfit = f"feature {name!r} has {{}} items, which make no rows of {{}}."
                require(counts % each.length == 0, misfit, counts, each.length)
                counts //= each.length
                if isinstance(values, Tensor):
                    values = reshape(values, [-1, each.length, *values.shape[1:]])
                else:
                    values = RaggedTensor.from_uniform_row_length(values, each.length)
            else:
                lengths = _lengths(each, _rows(parsed(each.key, int64)), counts)
                misfit = f"feature {name!r} has {{}} items, but {each.key!r} has rows for {{}}."
                taken = reduce_sum(lengths, 1)
                require(taken == counts, misfit, counts, taken)
                values = RaggedTensor.from_row_lengths(values, lengths.values)
                counts = lengths.row_lengths()
        found = RaggedTensor(values, RowPartition(runs.splits_of(counts)))
        return found.with_row_splits_dtype(self.row_splits_dtype)


def _rows(x: SparseTensor) -> RaggedTensor:
    lengths = runs.tally(x.indices[:, 0], sizes_of(x, "RaggedFeature", 2)[0])
    return RaggedTensor(x.values, RowPartition(runs.splits_of(lengths)))


def _lengths(kind: object, given: Any, counts: Tensor) -> Any:
    """For each Example, the lengths of the rows that its `counts` items are in."""
    if isinstance(kind, RowLengths):
        return given
    if isinstance(kind, ValueRowIds):
        splits = runs.splits_of(maximum(reduce_max(given, 1), -1) + 1)
        ids = given.values + take(splits, given.value_rowids(), 0)
        lengths = RowPartition.from_value_rowids(ids, splits[-1]).row_lengths()
        return RaggedTensor(lengths, RowPartition(splits))
    if isinstance(kind, RowStarts):
        given = concat([given, counts[:, None]], 1)
    elif isinstance(kind, RowLimits):
        given = concat([zeros([runs.length(counts), 1], int64), given], 1)
    return given[:, 1:] - given[:, :-1]
