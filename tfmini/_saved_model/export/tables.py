"""Exporters of look-ups. A table is a resource, which is filled once, when the model is loaded."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._graph.graph import Node
from tfmini._raw_ops.signatures import RESOURCE
from tfmini._saved_model.export.table import exports, sizes, writes
from tfmini._saved_model.export.writer import Held, Ref, Writer


@dataclasses.dataclass(frozen=True)
class Rows:
    """The table from strings to their rows among some values."""

    identity: int
    rows: dict[bytes, int] = dataclasses.field(compare=False)


@writes("lookup_strings")
def _lookup_strings(writer: Writer, node: Node) -> list[Ref]:
    keys, table, values = node.operands
    rows = tf.get_static_value(Tensor(table))
    handle = writer.held(Rows(id(rows), rows), Held(RESOURCE))
    absent = writer.constant(len(rows), np.int64)  # the default comes after the values
    found = writer.emit("LookupTableFindV2", handle, writer.ref(keys), absent)
    return writer.emit("GatherV2", writer.ref(values), *found, writer.constant(0, np.int32))


@exports("lookup_integers")
def _lookup_integers(keys: Tensor, table: Tensor, values: Tensor) -> Tensor:
    flat, count = tf.reshape(keys, [-1]), tf.size(values) - 1
    rows = tf.minimum(tf.searchsorted(table, flat), tf.size(table) - 1)
    rows = tf.where(tf.gather(table, rows) == flat, rows, count)
    return tf.reshape(tf.gather(values, rows), sizes(keys))


@writes("table_insert", "table_remove")
def _change(writer: Writer, node: Node) -> list[Ref]:
    inputs = [*map(writer.ref, node.operands)]
    op = "LookupTableInsertV2" if len(inputs) == 3 else "LookupTableRemoveV2"
    writer.emit(op, *inputs, effect=True)
    return inputs[:1]


@writes("table_lookup", "table_size", "table_export")
def _read(writer: Writer, node: Node) -> list[Ref]:
    kinds = {
        "lookup": "LookupTableFindV2",
        "size": "LookupTableSizeV2",
        "export": "LookupTableExportV2",
    }
    dtypes: Any = [dtype.as_datatype_enum for dtype in node.attrs.get("dtypes", ())]
    attrs = dict(zip(("Tkeys", "Tvalues"), dtypes))
    return writer.emit(kinds[node.op.name], *map(writer.ref, node.operands), **attrs)
