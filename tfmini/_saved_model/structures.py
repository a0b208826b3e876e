"""The arguments and results of saved functions: as messages, and as flat lists of tensors."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature, getfullargspec
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.dtypes import DType, as_dtype
from tfmini._core.errors import ArgumentError, UnimplementedError, brief
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor
from tfmini._graph.concrete import narrowed
from tfmini._io.messages import make_ndarray, shape_fields, shape_of

_SPECS: dict[int, Any] = {1: tf.SparseTensorSpec, 3: tf.RaggedTensorSpec}  # by TensorFlow's numbers
_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


@dataclass(eq=False)
class Foreign:
    """A type that tfmini lacks. The rest of a model loads all the same."""

    name: str

    def __repr__(self) -> str:
        return self.name


def bare_function(name: str, keywords: list[str], positional: int) -> dict[str, Any]:
    """The fields of a node for one trace, which takes its first tensors by position too."""
    fields = {"argument_keywords": keywords, "allowed_positional_arguments": positional}
    return {"bare_concrete_function": {"concrete_function_name": name, **fields}}


def function_spec(signature: Signature, input_signature: object) -> dict[str, Any]:
    """The fields of a FunctionSpec."""
    vars(stand_in := lambda: None)["__signature__"] = signature
    spec = getfullargspec(stand_in)._replace(annotations={})
    return {"fullargspec": encode(spec), "input_signature": encode(input_signature)}


def signature_of(spec: Sequence[Any]) -> Signature:
    """The signature that a FullArgSpec describes."""
    names, rest, keywords, defaults, only, only_defaults = spec[:6]
    given = dict(zip(names[::-1], (defaults or ())[::-1])) | (only_defaults or {})
    kinds = [
        (names, Parameter.POSITIONAL_OR_KEYWORD),
        ([rest] if rest else [], Parameter.VAR_POSITIONAL),
        (only or [], Parameter.KEYWORD_ONLY),
        ([keywords] if keywords else [], Parameter.VAR_KEYWORD),
    ]
    listed = [(name, kind) for each, kind in kinds for name in each]
    return Signature([Parameter(n, k, default=given.get(n, Parameter.empty)) for n, k in listed])


def decode(value: Any) -> Any:
    """What a StructuredValue stands for."""
    match kind := value.WhichOneof("kind"), kind and getattr(value, kind):
        case "none_value" | None, _:
            return None
        case "tensor_shape_value", shape:
            return shape_of(shape)
        case "tensor_dtype_value", dtype:
            return as_dtype(dtype)
        case "tensor_spec_value" | "bounded_tensor_spec_value", spec:
            try:
                return TensorSpec(shape_of(spec.shape), as_dtype(spec.dtype), spec.name or None)
            except ArgumentError:
                return Foreign(f"a tensor of dtype number {spec.dtype}")
        case "list_value" | "tuple_value", items:
            return (list if kind == "list_value" else tuple)(map(decode, items.values))
        case "dict_value", items:
            return {key: decode(item) for key, item in sorted(items.fields.items())}
        case "named_tuple_value", record:
            made: Any = collections.namedtuple(record.name, [pair.key for pair in record.values])  # type: ignore[misc]
            return made(*[decode(pair.value) for pair in record.values])
        case "type_spec_value", spec if spec.type_spec_class in _SPECS:
            return _SPECS[spec.type_spec_class](*decode(spec.type_state))
        case "type_spec_value", spec:
            return Foreign(spec.type_spec_class_name or "a TypeSpec")
        case "tensor_value" | "numpy_value", tensor:
            return make_ndarray(tensor)
        case _, scalar:
            return scalar


def encode(item: object) -> dict[str, Any]:
    """The fields of a StructuredValue."""
    item = item.item() if isinstance(item, np.generic) else item
    if item is None:
        return {"none_value": {}}
    if type(item) in _SCALARS:
        return {_SCALARS[type(item)]: item}
    if isinstance(item, TensorShape):
        return {"tensor_shape_value": shape_fields(item)}
    if isinstance(item, DType):
        return {"tensor_dtype_value": item.as_datatype_enum}
    if isinstance(item, TensorSpec):
        spec = {"shape": shape_fields(item.shape), "dtype": item.dtype.as_datatype_enum}
        return {"tensor_spec_value": {"name": item.name or "", **spec}}
    for number, kind in _SPECS.items():
        if isinstance(item, kind):
            spec = {"type_spec_class": number, "type_spec_class_name": type(item).__name__}
            spec |= {"type_state": encode(item._serialize())}
            return {"type_spec_value": spec | {"num_flat_components": len(flat_specs(item))}}
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        pairs = [{"key": key, "value": encode(each)} for key, each in zip(item._fields, item)]
        return {"named_tuple_value": {"name": type(item).__name__, "values": pairs}}
    if isinstance(item, list | tuple):
        field = "list_value" if isinstance(item, list) else "tuple_value"
        return {field: {"values": [*map(encode, item)]}}
    if isinstance(item, Mapping) and all(isinstance(key, str) for key in item):
        return {"dict_value": {"fields": {key: encode(each) for key, each in item.items()}}}
    raise UnimplementedError(
        f"a SavedModel cannot describe {brief(item)}. Use tensors, sparse and ragged ones, "
        "numbers, strings, None, and lists, tuples and dicts of them."
    )


def spec_of(item: object) -> Any:
    """A structure with a spec in the place of each tensor."""

    def described(leaf: object) -> Any:
        if isinstance(leaf, Tensor | tf.IndexedSlices):
            return TensorSpec(leaf.shape, leaf.dtype)
        return leaf._type_spec if isinstance(leaf, Composite) else leaf

    return nest.map_structure(described, item)


def flat_specs(structure: object) -> list[TensorSpec]:
    """The tensors that TensorFlow passes for a structure of specs, in its order."""
    specs = []
    for leaf in nest.flatten(structure):
        if isinstance(leaf, TensorSpec | tf.SparseTensorSpec | tf.RaggedTensorSpec):
            specs += nest.flatten(leaf._template(), True)
        elif isinstance(leaf, TypeSpec | Foreign):
            raise UnimplementedError(f"a saved function of tfmini cannot take or return {leaf!r}.")
    return specs


def flat_tensors(structure: object) -> list[Tensor]:
    tensors = []
    for leaf in nest.flatten(structure):
        if isinstance(leaf, Tensor | tf.IndexedSlices):
            tensors.append(leaf.__tf_tensor__())
        elif isinstance(leaf, tf.SparseTensor | tf.RaggedTensor):
            tensors += leaf._components()
    return tensors


def packed(structure: object, tensors: Iterator[Tensor]) -> Any:
    """A structure of specs, with values made of `tensors`."""

    def value(leaf: Any) -> Any:
        parts = [narrowed(next(tensors), spec.shape) for spec in flat_specs(leaf)]
        return nest.fill(leaf._template(), iter(parts)) if parts else leaf

    return nest.map_structure(value, structure)
