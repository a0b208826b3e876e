"""The protocol buffers of TensorFlow's files: TensorBoard's definitions, and the few it lacks."""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

import numpy as np

from tfmini._core import limits, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, DTypeLike, as_dtype, string, variant
from tfmini._core.errors import (
    InvalidArgumentError,
    ShapeError,
    UnimplementedError,
    must_be,
)
from tfmini._core.op import Array
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Operand
from tfmini._io import protos

_LARGEST_REPEAT = 2**30  # bytes that a TensorProto may ask for by repeating its last value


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
    dtype, shape = as_dtype(array.dtype), {"dim": [{"size": size} for size in array.shape]}
    data = {"string_val": [*array.flat]} if dtype is string else {"tensor_content": array.tobytes()}
    return {"dtype": dtype.as_datatype_enum, "tensor_shape": shape, **data}


def from_bytes(data: bytes, dtype: DType) -> Array:
    # Any byte but 0 is true, and NumPy's bool must be 0 or 1.
    return np.frombuffer(data, np.uint8) != 0 if dtype.is_bool else np.frombuffer(data, dtype.numpy)


# Where a TensorProto that has no `tensor_content` lists its values, if not in `int_val`.
_LISTED_IN = {
    "float32": ("float_val", np.float32),
    "float64": ("double_val", np.float64),
    "float16": ("half_val", np.uint16),
    "bfloat16": ("half_val", np.uint16),
    "complex64": ("scomplex_val", np.float32),
    "complex128": ("dcomplex_val", np.float64),
    **{name: (f"{name}_val", name) for name in ("int64", "uint32", "uint64", "bool")},
    "string": ("string_val", object),
}


def _listed_values(proto: object, dtype: DType, count: int, op: str) -> Array:
    field, stored = _LISTED_IN.get(dtype.name, ("int_val", dtype.numpy))
    items = list(getattr(proto, field))
    listed = np.array(items, np.int32 if field in ("int_val", "half_val") else stored)
    listed = listed[: len(listed) // 2 * 2] if dtype.is_complex else listed
    listed = listed.astype(stored).view(dtype.numpy)
    if len(listed) > count or (count - len(listed)) * dtype.size > _LARGEST_REPEAT:
        raise InvalidArgumentError(
            f"{op}the TensorProto lists {len(listed)} values for a shape of {count}. It may list "
            "fewer, and the last then repeats, but for no more than 1 GiB."
        )
    last = listed[-1] if len(listed) else b"" if dtype is string else 0
    flat = np.empty(count, dtype.numpy)
    flat[: len(listed)], flat[len(listed) :] = listed, last
    return flat


def array_in(proto: Any, dtype: DType, op: str = "") -> Array:
    """It may be a read-only view of the message's bytes. `op` goes before an error's text."""
    shape: Any = rules.as_sizes(tuple(dim.size for dim in proto.tensor_shape.dim), "tensor_shape")
    limits.check_shape(shape, dtype.size)
    if not (content := proto.tensor_content):
        return _listed_values(proto, dtype, math.prod(shape), op).reshape(shape)
    if dtype is string or len(content) != math.prod(shape) * dtype.size:
        raise ShapeError(
            f"{op}the TensorProto is damaged: {len(content)} bytes are no {dtype.name}{[*shape]}."
        )
    return from_bytes(content, dtype).reshape(shape)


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
        field, stored = _LISTED_IN.get(tensor.dtype.name, ("int_val", array.dtype))
        getattr(proto, field).extend(array.reshape(1).view(stored).tolist())
        proto.ClearField("tensor_content")
    return proto


def make_ndarray(tensor: Any) -> np.ndarray:
    """The array in a TensorProto.

    >>> tf.make_ndarray(tf.make_tensor_proto([[1.5]])).shape
    (1, 1)
    """
    if not hasattr(tensor, "tensor_shape") or as_dtype(tensor.dtype) is variant:
        wanted = "a TensorProto of numbers or strings. For a tf.Tensor, use .numpy()"
        raise must_be("make_ndarray", "tensor", tensor, wanted)
    return np.require(array_in(tensor, as_dtype(tensor.dtype), "make_ndarray: "), requirements="W")
