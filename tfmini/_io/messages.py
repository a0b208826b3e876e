"""The protocol buffers of TensorFlow's files: TensorBoard's definitions, and the few it lacks."""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tfmini._core import limits, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DTypeLike, as_dtype, string, variant
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Operand
from tfmini._io import protos, raw

_LACKING: dict[str, dict[str, tuple[int, str]]] = {
    "Dim": {"size": (1, "int64")},
    "Shape": {"dim": (2, "*Dim")},
    "Extent": {"start": (1, "int64"), "length": (2, "|int64")},
    "Slice": {"extent": (1, "*Extent")},
    "Version": {"producer": (1, "int32"), "min_consumer": (2, "int32")},
    # Fields from 1000 on are tfmini's own, and TensorFlow passes over them.
    "BundleHeader": {
        "num_shards": (1, "int32"),
        "big": (2, "bool"),
        "version": (3, "Version"),
        "by_tfmini": (1000, "bool"),
    },
    "Child": {"node_id": (1, "int32"), "local_name": (2, "string")},
    "Attribute": {"name": (1, "string"), "checkpoint_key": (3, "string")},
    "Slot": {"variable": (1, "int32"), "name": (2, "string"), "slot": (3, "int32")},
    "Flag": {"value": (1, "bool")},
    "Object": {
        "children": (1, "*Child"),
        "attributes": (2, "*Attribute"),
        "slots": (3, "*Slot"),
        "has_checkpoint_values": (5, "Flag"),
        "private_attributes": (1000, "*Attribute"),
    },
    "ObjectGraph": {"nodes": (1, "*Object")},
    "BundleEntry": {
        "dtype": (1, "int32"),
        "shape": (2, "Shape"),
        "shard": (3, "int32"),
        "offset": (4, "int64"),
        "size": (5, "int64"),
        "crc32c": (6, "fixed32"),
        "slices": (7, "*Slice"),
    },
    "CheckpointState": {
        "model_checkpoint_path": (1, "string"),
        "all_model_checkpoint_paths": (2, "*string"),
        "all_model_checkpoint_timestamps": (3, "*double"),
        "last_preserved_timestamp": (4, "double"),
    },
    "SavedModel": {"schema_version": (1, "int64"), "meta_graphs": (2, "*bytes")},
}


@functools.cache
def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="files", package="tensorflow", syntax="proto3")
    for name, fields in _LACKING.items():
        declared = file.message_type.add(name=name)
        for field, (number, written) in fields.items():
            protos._declare(declared, field, number, written)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@functools.cache
def message(name: str) -> Any:
    """The class of a message, such as "event.Event", whose prefix is its file in TensorBoard."""
    if name in _LACKING:
        return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"tensorflow.{name}"))
    file, _, name = name.partition(".")
    try:
        return getattr(importlib.import_module(f"tensorboard.compat.proto.{file}_pb2"), name)
    except ImportError:
        raise UnimplementedError(
            "Summaries and SavedModels need the message definitions of the tensorboard package. "
            "Run: pip install 'tfmini-jax[formats]'"
        ) from None


def shape_fields(shape: object) -> dict[str, Any]:
    """The fields of a TensorShapeProto."""
    if (shape := TensorShape(shape)).rank is None:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if size is None else size} for size in shape.as_list()]}


def shape_of(proto: Any) -> TensorShape:
    sizes = [None if dim.size < 0 else dim.size for dim in proto.dim]
    return TensorShape(None if proto.unknown_rank else sizes)


def tensor_fields(array: np.ndarray) -> dict[str, Any]:
    """The fields of a TensorProto."""
    dtype = as_dtype(array.dtype)
    data = (
        {"string_val": list(array.flat)} if dtype is string else {"tensor_content": array.tobytes()}
    )
    return {"dtype": dtype.as_datatype_enum, "tensor_shape": shape_fields(array.shape), **data}


def make_tensor_proto(
    values: Operand,
    dtype: DTypeLike = None,
    shape: object = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A TensorProto of some values. If `shape` has room for more, the last one repeats.

    >>> tf.make_ndarray(tf.make_tensor_proto([1, 2], shape=[3])).tolist()
    [1, 2, 2]
    """
    op = "make_tensor_proto"
    if hasattr(values, "tensor_shape"):
        return values
    wanted = None if dtype is None else as_dtype(dtype)
    tensor = as_tensor(values, wanted, op=op, argument="values", truncate=True)
    array = np.asarray(tensor.numpy(), tensor.dtype.numpy)
    sizes = array.shape if shape is None else tuple(TensorShape(shape).as_list())
    missing = math.prod(sizes) - array.size
    partial = missing and (not array.size or (allow_broadcast and array.size > 1))
    if missing < 0 or partial or (verify_shape and sizes != array.shape):
        raise ShapeError(f"{op}: `values` of shape {array.shape} do not fit `shape` {sizes}.")
    limits.check_shape(sizes, tensor.dtype.size)
    array = np.pad(array.ravel(), (0, missing), "edge") if missing else array
    proto = protos.TensorProto(**tensor_fields(array.reshape(sizes)))
    if array.size == 1 and tensor.dtype is not string:  # as TensorFlow's readers of scalars expect
        field, stored = raw._LISTED_IN.get(tensor.dtype.name, ("int_val", array.dtype))
        getattr(proto, field).extend(array.reshape(1).view(stored).tolist())
        proto.ClearField("tensor_content")
    return proto


def make_ndarray(tensor: Any) -> np.ndarray:
    """The array in a TensorProto.

    >>> tf.make_ndarray(tf.make_tensor_proto([[1.5]])).shape
    (1, 1)
    """
    if not hasattr(tensor, "tensor_shape") or as_dtype(tensor.dtype) is variant:
        raise ArgumentError(
            f"make_ndarray: `tensor` is {brief(tensor)}, but must be a TensorProto of numbers or "
            "strings. For a tf.Tensor, use .numpy()."
        )
    dtype = as_dtype(tensor.dtype)
    shape: Any = rules.as_sizes(tuple(dim.size for dim in tensor.tensor_shape.dim), "tensor_shape")
    limits.check_shape(shape, dtype.size)
    if not (content := tensor.tensor_content):
        return raw._listed_values(tensor, dtype, math.prod(shape)).reshape(shape)
    if dtype is string or len(content) != math.prod(shape) * dtype.size:
        raise ShapeError(f"make_ndarray: {len(content)} bytes are not {dtype.name}{list(shape)}.")
    return np.frombuffer(content, dtype.numpy).reshape(shape).copy()
