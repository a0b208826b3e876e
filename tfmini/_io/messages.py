"""The protocol buffers of TensorFlow's files: TensorBoard's definitions, and the few it lacks."""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

import numpy as np

from tfmini._core import limits, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DTypeLike, as_dtype, string, variant
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Operand
from tfmini._io import protos, raw


@functools.cache
def message(name: str) -> Any:
    """The class of a message, such as "event.Event", whose prefix is its file in TensorBoard."""
    file, _, name = name.rpartition(".")
    if not file:
        return protos.declared(name)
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
