"""Op types that use variables, tables, files and the terminal, and those that only check."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.errors import FailedPreconditionError
from tfmini._core.tensor import Tensor
from tfmini._ops.variables import Variable
from tfmini._raw_ops.arrays import with_slice
from tfmini._raw_ops.table import raw_op, raw_ops, static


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
def _fill_from_file(handle: Table, filename: Tensor, **attrs: Any) -> None:
    size, (keys, values) = attrs["vocab_size"], handle.dtypes
    handle.initializer = tf.lookup.TextFileInitializer(
        static(filename, "a table's file"),
        keys,
        attrs["key_index"],
        values,
        attrs["value_index"],
        None if size < 0 else size,
        attrs["delimiter"],
        value_index_offset=attrs["offset"],
    )


def _scatter(how: str) -> Callable[..., Any]:
    def function(variable: Variable, indices: Tensor, updates: Tensor) -> Any:
        return getattr(variable, f"scatter_{how}")(tf.IndexedSlices(updates, indices))

    return function


def _scatter_nd(how: str) -> Callable[..., Any]:
    return lambda variable, at, updates: getattr(variable, f"scatter_nd_{how}")(at, updates)


@raw_op("PrintV2")
def _print(text: Tensor, output_stream: str, end: str) -> None:
    stream = output_stream if "://" in output_stream else getattr(sys, output_stream, sys.stderr)
    tf.print(text, output_stream=stream, end=end)


_SCATTERS = ("Update", "Add", "Sub", "Min", "Max")

raw_ops(
    {
        "ReadVariableOp": lambda variable: variable.read_value(),
        "VariableShape": lambda variable, out_type: tf.shape(variable, out_type),
        "VarIsInitializedOp": lambda variable: True,
        "DisableCopyOnRead": lambda variable: None,
        "AssignVariableOp": lambda variable, value: variable.assign(value),
        "AssignAddVariableOp": lambda variable, value: variable.assign_add(value),
        "AssignSubVariableOp": lambda variable, value: variable.assign_sub(value),
        "ResourceGather": lambda variable, at, batch_dims: tf.gather(
            variable, at, batch_dims=batch_dims
        ),
        "ResourceGatherNd": lambda variable, at: tf.gather_nd(variable, at),
        **{f"ResourceScatter{how}": _scatter(how.lower()) for how in (*_SCATTERS, "Mul", "Div")},
        **{f"ResourceScatterNd{how}": _scatter_nd(how.lower()) for how in _SCATTERS},
        "ResourceStridedSliceAssign": lambda variable, *rest, **masks: variable.assign(
            with_slice(variable.read_value(), *rest, **masks)
        ),
        "HashTableV2 AnonymousHashTable": lambda key_dtype, value_dtype: Table(
            key_dtype, value_dtype
        ),
        "LookupTableImportV2 InitializeTableV2": Table.fill,
        "LookupTableFindV2": Table.find,
        "LookupTableSizeV2": lambda handle: handle.table.size(),
        "LookupTableExportV2": lambda handle: handle.table.export(),
        "LookupTableInsertV2": lambda handle, keys, values: handle.table.insert(keys, values),
        "LookupTableRemoveV2": lambda handle, keys: handle.table.remove(keys),
        "Assert": "Assert",
        "CheckNumerics CheckNumericsV2": "debugging.check_numerics",
        "ReadFile": "io.read_file",
        "WriteFile": "io.write_file",
        "MatchingFiles": "io.matching_files",
    }
)
