"""Tables as a SavedModel holds them: resources, with functions that make and fill them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import tfmini as tf
from tfmini._raw_ops.signatures import RESOURCE
from tfmini._saved_model.export.tables import Rows
from tfmini._saved_model.export.writer import Held, Ref, Writer
from tfmini._saved_model.structures import encode, python_signature

if TYPE_CHECKING:
    from tfmini._saved_model.model import Model


def _function(model: Model, name: str, body: Callable[[Writer], Sequence[Ref]]) -> tuple[int, str]:
    writer = Writer(model.functions, name)
    results = writer.returned(body(writer) or [writer.constant(0, np.int32)])
    spec = {"tensor_spec_value": {"dtype": results[0].dtype, "shape": {}}}
    model.describe(writer, ((), {}), None).output_signature.CopyFrom(model.structured(spec))
    described = {"fullargspec": encode(python_signature([])), "input_signature": encode(())}
    function = {"concrete_functions": [writer.finish(results)], "function_spec": described}
    return model.node({}, function=function), writer.name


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
        fields = {"concrete_function_name": model.function(body.__name__, (specs, {}), body)}
        keywords = {"argument_keywords": [spec.name for spec in specs]}
        return model.node(
            {},
            bare_concrete_function=fields | keywords | {"allowed_positional_arguments": len(specs)},
        )

    dtypes, shape = (table.key_dtype, table.value_dtype), table._value_shape
    attrs = dict(zip(("key_dtype", "value_dtype"), [dtype.as_datatype_enum for dtype in dtypes]))
    op = "MutableHashTableOfTensorsV2" if shape else "MutableHashTableV2"
    number, handle = _resource(
        model, op, lambda _: [], **attrs, **{"value_shape": shape} if shape else {}
    )
    functions = model.nodes[number].saveable_objects["table"]
    functions.save_function = bare(save, tf.TensorSpec([], tf.string, "key"))
    functions.restore_function = bare(
        restore, *map(tf.TensorSpec, [None] * 2, dtypes, ("keys", "values"))
    )
    return number, handle
