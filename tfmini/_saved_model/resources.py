"""Tables as a SavedModel holds them: resources, with functions that make and fill them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import Signature
from typing import TYPE_CHECKING, Any

import numpy as np

import tfmini as tf
from tfmini._raw_ops.signatures import RESOURCE
from tfmini._saved_model.export.tables import Rows
from tfmini._saved_model.export.writer import Held, Ref, Writer
from tfmini._saved_model.structures import bare_function, function_spec

if TYPE_CHECKING:
    from tfmini._saved_model.model import Model


def _function(model: Model, name: str, body: Callable[[Writer], Sequence[Ref]]) -> tuple[int, str]:
    writer = Writer(model.functions, name)
    results = writer.returned(body(writer) or [writer.constant(0, np.int32)])
    described = model.describe(writer, ((), {}), tf.TensorSpec([]))
    described.output_signature.tensor_spec_value.dtype = results[0].dtype  # may be a resource
    spec = function_spec(Signature(), ())
    function = {"concrete_functions": [writer.name], "function_spec": spec}
    return model.node({}, function=function), writer.finish(results)


def _resource(model: Model, op: str, fill: Callable[[Writer], Sequence[Ref]], **attrs: Any) -> Any:
    attrs["shared_name"] = f"table_{len(model.nodes)}"
    create, _ = _function(model, "create", lambda writer: writer.emit(op, **attrs))
    initialize, start = _function(model, "initialize", fill)
    destroy, _ = _function(model, "destroy", lambda writer: [])
    model.starts.append(start)
    children = {"_create_resource": create, "_initialize": initialize, "_destroy_resource": destroy}
    return model.node(children, resource={}), model.top.emit(op, **attrs)[0]


def static_table(model: Model, table: Rows | tf.lookup.StaticHashTable) -> tuple[int, Ref]:
    if isinstance(table, Rows):
        pairs = np.array([*table.rows], object), np.array([*table.rows.values()], np.int64)
    else:
        pairs = table._pairs

    def fill(writer: Writer) -> Sequence[Ref]:
        keys, values = (writer.constant(each, each.dtype) for each in pairs)
        handle = writer.held(table, Held(RESOURCE))
        return writer.emit("LookupTableImportV2", handle, keys, values, effect=True)

    keys, values = (tf.as_dtype(each.dtype).as_datatype_enum for each in pairs)
    return _resource(model, "HashTableV2", fill, key_dtype=keys, value_dtype=values)


def mutable_table(model: Model, table: Any) -> tuple[int, Ref]:
    """TensorFlow restores such a table through two more functions of the model."""

    def save(key: Any) -> list[dict[str, Any]]:
        pairs = zip(("-keys", "-values"), table.export())
        return [{"name": key + n, "slice_spec": tf.constant(""), "tensor": x} for n, x in pairs]

    def restore(keys: Any, values: Any) -> Any:
        table.remove(table.export()[0])
        table.insert(keys, values)
        return tf.constant(1)

    def bare(body: Callable[..., object], *specs: Any) -> int:
        name = model.function(body.__name__, (specs, {}), body)
        return model.node({}, **bare_function(name, [spec.name for spec in specs], len(specs)))

    dtypes, shape = (table.key_dtype, table.value_dtype), table._value_shape
    attrs = dict(zip(("key_dtype", "value_dtype"), [dtype.as_datatype_enum for dtype in dtypes]))
    op = "MutableHashTableOfTensorsV2" if shape else "MutableHashTableV2"
    attrs |= {"value_shape": shape} if shape else {}
    number, handle = _resource(model, op, lambda _: [], **attrs)
    functions = model.nodes[number].saveable_objects["table"]
    functions.save_function = bare(save, tf.TensorSpec([], tf.string, "key"))
    specs = map(tf.TensorSpec, [None] * 2, dtypes, ("keys", "values"))
    functions.restore_function = bare(restore, *specs)
    return number, handle
