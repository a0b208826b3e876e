"""Tables as a SavedModel holds them: resources, with functions that make and fill them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import tfmini as tf
from tfmini._saved_model.export.tables import Rows
from tfmini._saved_model.export.writer import Ref, Writer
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


def static_table(model: Model, table: Rows) -> tuple[int, Ref]:
    def fill(writer: Writer) -> Sequence[Ref]:
        keys = writer.constant(list(table.rows), object)
        rows = writer.constant(list(table.rows.values()), np.int64)
        return writer.emit("LookupTableImportV2", writer.held(table), keys, rows, effect=True)

    dtypes = {"key_dtype": tf.string.as_datatype_enum, "value_dtype": tf.int64.as_datatype_enum}
    return _resource(model, "HashTableV2", fill, **dtypes)


def mutable_table(model: Model, table: Any) -> tuple[int, Ref]:
    """TensorFlow restores such a table through two more functions of the model."""

    def save(key: Any) -> list[dict[str, Any]]:
        pairs = zip(("-keys", "-values"), table.export())
        return [{"name": key + n, "slice_spec": tf.constant(""), "tensor": x} for n, x in pairs]

    def restore(keys: Any, values: Any) -> Any:
        table.remove(table.export()[0])
        table.insert(keys, values)
        return tf.constant(1)

    def bare(body: Callable[..., Any], *specs: Any) -> int:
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
