"""Tensors to bytes and back: decode_raw, serialize_tensor and parse_tensor."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, NUMBER, STRING, DType, DTypeLike, as_dtype, string, variant
from tfmini._core.errors import ArgumentError, InvalidArgumentError, OpError, ShapeError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, Size, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.messages import array_in, from_bytes, tensor_fields
from tfmini._io.protos import TensorProto

_LARGEST_MESSAGE = 2**31 - 2**10  # protobuf's limit, less room for the shape


def _decode_raw_rule(x: Value, *, out_type: DType, fixed_length: Shape, **_: object) -> Value:
    if out_type.is_on_host:
        raise ArgumentError(f"`out_type` is {out_type.name}, but must be a number or bool.")
    length: Size = unknown() if fixed_length == () else rules.only(fixed_length, "fixed_length")
    if is_known(length) and (length <= 0 or length % out_type.size):
        raise ShapeError(
            f"`fixed_length` is {length}, but must be a positive multiple of {out_type.size}, the "
            f"bytes in one {out_type.name}."
        )
    count = length // out_type.size
    return Value(out_type, None if x.shape is None else (*x.shape, count))


def _decode_raw_kernel(
    xp: Namespace, x: Array, *, out_type: DType, little_endian: bool, fixed_length: tuple[int, ...]
) -> Array:
    items = x.ravel().tolist()
    if fixed_length:
        items = [item[: fixed_length[0]].ljust(fixed_length[0], b"\0") for item in items]
    length = len(items[0]) if items else 0
    for position, item in enumerate(items):
        if len(item) != length:
            raise InvalidArgumentError(
                f"decode_raw: string 0 has {length} bytes and string {position} has {len(item)}, "
                "but all must be equally long. Pass fixed_length, or decode before batching."
            )
    if length % out_type.size:
        raise InvalidArgumentError(
            f"decode_raw: {length} bytes are no multiple of {out_type.size}, the bytes in one "
            f"{out_type.name}. Pass as `out_type` the dtype that they were written from."
        )
    flat = from_bytes(b"".join(items), out_type)
    if not little_endian:
        flat = flat.view(f"u{out_type.real_dtype.size}").byteswap().view(flat.dtype)
    return flat.reshape(*x.shape, length // out_type.size)


_DECODE_RAW = Op(
    "decode_raw",
    {"input_bytes": STRING},
    _decode_raw_rule,
    _decode_raw_kernel,
    indices=("fixed_length",),
)


@dispatchable
def decode_raw(
    input_bytes: Operand,
    out_type: DTypeLike,
    little_endian: bool = True,
    fixed_length: object = None,
    name: str | None = None,
) -> Tensor:
    """The numbers whose bytes each string holds, along a new last axis.

    >>> tf.io.decode_raw(np.array([1, 256], "<i2").tobytes(), tf.int16).numpy().tolist()
    [1, 256]
    """
    return _DECODE_RAW(
        input_bytes,
        out_type=as_dtype(out_type),
        little_endian=bool(little_endian),
        fixed_length=() if fixed_length is None else fixed_length,
    )


def serialized(x: Array) -> bytes:
    size = sum(len(item) + 6 for item in x.flat) if x.dtype.hasobject else x.nbytes
    if size > _LARGEST_MESSAGE:
        raise InvalidArgumentError(
            f"serialize_tensor: `tensor` of shape {show(x.shape)} needs {size:,} bytes, which is "
            "above the limit of 2 GiB. Serialise it in parts."
        )
    return TensorProto(**tensor_fields(x)).SerializeToString()


_SERIALIZE = Op(
    "serialize_tensor",
    {"tensor": NUMBER | BOOL | STRING},
    lambda x: Value(string, ()),
    lambda xp, x: serialized(x),
    runs_on="host",
)


@dispatchable
def serialize_tensor(tensor: Operand, name: str | None = None) -> Tensor:
    """A tensor's dtype, shape and data as one string, in TensorFlow's TensorProto format.

    >>> tf.io.serialize_tensor([[1, 2, 3]]).shape
    TensorShape([])
    """
    return _SERIALIZE(tensor)


def read_tensor(serialized: bytes, out_type: DType | None) -> Array:
    try:
        proto = TensorProto.FromString(serialized)
        dtype = as_dtype(proto.dtype)
    except (DecodeError, ArgumentError):
        raise InvalidArgumentError(
            f"{brief(serialized)} is not a serialised tensor. Pass what tf.io.serialize_tensor "
            "gave; for an array's own bytes, use tf.io.decode_raw."
        ) from None
    if out_type is not None and dtype is not out_type:
        raise InvalidArgumentError(
            f"`serialized` holds {dtype.name}, but `out_type` is {out_type.name}. Pass {dtype!r}, "
            "then use tf.cast."
        )
    return array_in(proto, dtype)


def _parse_rule(serialized: Value, *, out_type: DType) -> Value:
    rules.with_rank(serialized.shape, 0, "serialized")
    if out_type is variant:
        raise ArgumentError("`out_type` is variant, but must be a number, bool or string.")
    return Value(out_type, None)


def _parse_kernel(xp: Namespace, serialized: Array, *, out_type: DType) -> Array:
    try:
        return read_tensor(serialized.item(), out_type)
    except OpError as error:
        raise error._reworded("parse_tensor: ") from None


_PARSE = Op("parse_tensor", {"serialized": STRING}, _parse_rule, _parse_kernel)


@dispatchable
def parse_tensor(serialized: Operand, out_type: DTypeLike, name: str | None = None) -> Tensor:
    """The tensor that tf.io.serialize_tensor wrote. While tracing, even its rank is unknown.

    >>> tf.io.parse_tensor(tf.io.serialize_tensor([[1, 2, 3]]), tf.int32).numpy().tolist()
    [[1, 2, 3]]
    """
    return _PARSE(serialized, out_type=as_dtype(out_type))
