"""Op types that use variables, tables, files and the terminal, and those that only check."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.errors import FailedPreconditionError
from tfmini._core.tensor import Tensor
from tfmini._ops.variables import Variable
from tfmini._raw_ops.arrays import with_slice
from tfmini._raw_ops.table import by_name, raw_op, raw_ops, static
from tfmini._tensorboard.protos import PROTO


class Table:
    """The handle of a table. One that never changes is made only once its pairs are known."""

    def __init__(self, key_dtype: DType, value_dtype: DType, mutable: Any = None) -> None:
        self.dtypes, self.mutable = (key_dtype, value_dtype), mutable
        self.initializer: Any = None
        self._static: Any = None

    @property
    def table(self) -> Any:
        if self.mutable is not None:
            return self.mutable
        if self._static is None:
            if self.initializer is None:
                raise FailedPreconditionError("A table is used before anything has filled it.")
            with tf.init_scope():
                unused = b"" if self.dtypes[1] is tf.string else np.zeros((), self.dtypes[1].numpy)
                pairs = tf.lookup.StaticHashTable(self.initializer, unused)
                rows = np.append(np.arange(int(pairs.size())), -1)
                self._static, self._rows = pairs, tf.constant(rows, tf.int32)
        return self._static

    def find(self, keys: Tensor, default: Tensor) -> Tensor:
        if self.table is self.mutable:
            return self.table.lookup(keys, dynamic_default_values=default)
        rows = self._static._find(keys, self._rows)  # since each look-up brings its own default
        return tf.where(rows < 0, default, tf.gather(self._static._values, tf.maximum(rows, 0)))

    def fill(self, keys: Tensor, values: Tensor) -> None:
        if self.mutable is not None:
            self.mutable._restore_from_tensors({"-keys": keys, "-values": values})
        else:
            self.initializer = tf.lookup.KeyValueTensorInitializer(keys, values)


@raw_op("MutableHashTableV2", "MutableHashTableOfTensorsV2", "AnonymousMutableHashTable")
def _mutable_table(key_dtype: DType, value_dtype: DType, value_shape: Any = None) -> Table:
    default = tf.zeros(value_shape or [], value_dtype)
    made = tf.lookup.experimental.MutableHashTable(key_dtype, value_dtype, default)
    return Table(key_dtype, value_dtype, made)


@raw_op("InitializeTableFromTextFileV2")
def _fill_from_file(table: Table, file: Tensor, vocab_size: int, offset: int, **attrs: Any) -> None:
    attrs |= {"vocab_size": None if vocab_size < 0 else vocab_size, "value_index_offset": offset}
    path, (keys, values) = static(file, "a table's file"), table.dtypes
    table.initializer = tf.lookup.TextFileInitializer(path, keys, value_dtype=values, **attrs)


def _scatter(how: str, variable: Variable, indices: Tensor, updates: Tensor) -> Any:
    method = getattr(variable, f"scatter_{how}".lower())
    return method(indices, updates) if "nd_" in how else method(tf.IndexedSlices(updates, indices))


@raw_op("PrintV2")
def _print(text: Tensor, output_stream: str, end: str) -> None:
    stream = output_stream if "://" in output_stream else getattr(sys, output_stream, sys.stderr)
    tf.print(text, output_stream=stream, end=end)


for _how in ("Update", "Add", "Sub", "Min", "Max", "Mul", "Div"):
    raw_op(f"ResourceScatter{_how}")(functools.partial(_scatter, _how))
for _how in ("Update", "Add", "Sub", "Min", "Max"):
    raw_op(f"ResourceScatterNd{_how}")(functools.partial(_scatter, f"nd_{_how}"))
by_name("io", "ReadFile WriteFile MatchingFiles")
raw_ops(
    {
        "ReadVariableOp": lambda variable: variable.read_value(),
        "VariableShape": lambda variable, out_type: tf.shape(variable, out_type),
        "VarIsInitializedOp": lambda variable: True,
        "DisableCopyOnRead": lambda variable: None,
        "AssignVariableOp": lambda variable, value: variable.assign(value),
        "AssignAddVariableOp": lambda variable, value: variable.assign_add(value),
        "AssignSubVariableOp": lambda variable, value: variable.assign_sub(value),
        "ResourceGather": lambda x, at, batch_dims: tf.gather(x, at, batch_dims=batch_dims),
        "ResourceGatherNd": "gather_nd",
        "ResourceStridedSliceAssign": lambda variable, *rest, **masks: variable.assign(
            with_slice(variable.read_value(), *rest, **masks)
        ),
        "HashTableV2 AnonymousHashTable": Table,
        "LookupTableImportV2 InitializeTableV2": Table.fill,
        "LookupTableFindV2": Table.find,
        "LookupTableSizeV2": lambda handle: handle.table.size(),
        "LookupTableExportV2": lambda handle: handle.table.export(),
        "LookupTableInsertV2": lambda handle, keys, values: handle.table.insert(keys, values),
        "LookupTableRemoveV2": lambda handle, keys: handle.table.remove(keys),
        "Assert": "Assert",
        "CheckNumerics CheckNumericsV2": "debugging.check_numerics",
        "Timestamp": "timestamp",
        "ScalarSummary": lambda tags, values: PROTO(tags, values, kind="Scalar"),
        "HistogramSummary": lambda tag, values: PROTO(tag, values, kind="Histogram"),
        "MergeSummary": lambda inputs: PROTO(*inputs, kind="Merge"),
    }
)
