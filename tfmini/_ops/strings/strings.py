"""Ops on strings, which are bytes and stay on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfmini._core import dtypes, rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import BOOL, NUMBER, STRING, DType, DTypeSet, int32, string
from tfmini._core.errors import (
    ArgumentError,
    InvalidArgumentError,
    ShapeError,
    brief,
    must_be,
)
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, is_known
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import checked_dtype, one_of
from tfmini._ops.families import named
from tfmini._ops.math.reduce import all_axes, reduced_shape
from tfmini._ops.strings import on_packed

_WIDEST = 4096  # characters, for as_string's width and precision


def as_bytes(text: Any, op: str, argument: str) -> bytes:
    """A string attribute, which must be known while tracing."""
    text = text.numpy() if converts_to_tensor(text) else text
    if not isinstance(text, str | bytes):
        raise must_be(op, argument, text, "a str or bytes")
    return text.encode() if isinstance(text, str) else bytes(text)


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def on_values(function: Callable[[Any], Tensor], x: Any) -> Any:
    """`function` of a tensor, or of the values of a ragged or a sparse one."""
    return (
        x.with_values(on_values(function, x.values)) if hasattr(x, "with_values") else function(x)
    )


def _elementwise(
    name: str, dtype: DType, ways: Mapping[str, Callable[[bytes], object]], packed: Any = None
) -> Op:
    """An op that applies to each string the function in `ways` that its one option names."""
    return Op(
        name,
        {"input": STRING},
        lambda x, *, way: Value(dtype, x.shape),
        lambda xp, x, *, way: each(ways[way], x, dtype.numpy),
        packed=packed,
        rows=rows.apart,
    )


def _case(name: str, result: bytes) -> Callable[..., Tensor]:
    change, packed = getattr(str, name), getattr(on_packed, name)
    ways = {
        "": getattr(bytes, name),
        "utf-8": lambda s: change(s.decode(errors="replace")).encode(),
    }
    op = _elementwise(name, string, ways, packed)
    summary = f'{name.title()}-case the ASCII letters, or with encoding="utf-8" all letters.'

    @elementwise_dispatchable
    @named(name, summary, f'tf.strings.{name}(["The Cat"])', [result])
    def function(input: Operand, encoding: str = "", name: str | None = None) -> Tensor:
        one_of(op.name, "encoding", encoding, tuple(ways))
        return op(input, way=encoding)

    return function


lower, upper = _case("lower", b"the cat"), _case("upper", b"THE CAT")
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_UNITS = {"BYTE": len, "UTF8_CHAR": lambda s: len(s.translate(None, _CONTINUATIONS))}
_STRIP = _elementwise("strip", string, {"": bytes.strip})
_LENGTH = _elementwise("length", int32, _UNITS, on_packed.length)


@elementwise_dispatchable
def strip(input: Operand, name: str | None = None) -> Tensor:
    """Drop the ASCII white space at both ends.

    >>> tf.strings.strip("  a cat ").numpy()
    b'a cat'
    """
    return _STRIP(input, way="")


@elementwise_dispatchable
def length(input: Operand, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The length of each string in bytes, or with unit="UTF8_CHAR" in code points.

    >>> int(tf.strings.length("né")), int(tf.strings.length("né", "UTF8_CHAR"))
    (3, 2)
    """
    one_of("length", "unit", unit, tuple(_UNITS))
    return _LENGTH(input, way=unit)


def _join_rule(*inputs: Value, separator: bytes) -> Shape:
    shapes = [x.shape for x in inputs if x.shape != ()]
    shape: Shape = None if shapes else ()
    for other in shapes:
        shape = rules.merge(shape, other, "the `inputs` that are not scalars")
    return shape


def _join_kernel(xp: Namespace, *inputs: Array, separator: bytes) -> Array:
    shape = max((x.shape for x in inputs), key=len)
    count = math.prod(shape)
    columns = [x.flat if x.ndim else [x.item()] * count for x in inputs]
    return np.fromiter(map(separator.join, zip(*columns)), object, count).reshape(shape)


_JOIN = Op("join", {"*inputs": STRING}, _join_rule, _join_kernel, id="string_join", rows=rows.apart)


@dispatchable
def join(inputs: Any, separator: Any = "", name: str | None = None) -> Tensor:
    """Join tensors of one shape, or scalars, element by element.

    >>> tf.strings.join([["a", "b"], "txt"], ".").numpy().tolist()
    [b'a.txt', b'b.txt']
    """
    if not isinstance(inputs, list | tuple):
        x = as_tensor(inputs, string, op="join", argument="inputs")
        if x.shape.rank == 0:
            raise ShapeError("join: `inputs` is one string, but must be a list of them.")
        return reduce_join(x, 0, separator=separator)
    return _JOIN(*(inputs or [b""]), separator=as_bytes(separator, "join", "separator"))


def _reduce_join_kernel(
    xp: Namespace, x: Array, *, axis: tuple[int, ...], keepdims: bool, separator: bytes
) -> Array:
    shape = tuple(n for n in reduced_shape(x.shape, axis, keepdims) or () if is_known(n))
    # As in TensorFlow, the axis that is named first is joined first, and so varies fastest.
    moved = np.moveaxis(x, axis, range(-1, -len(axis) - 1, -1))
    rows = moved.reshape(math.prod(shape), -1).tolist()
    return np.fromiter(map(separator.join, rows), object, len(rows)).reshape(shape)


_REDUCE_JOIN = Op(
    "reduce_join",
    {"inputs": STRING},
    lambda x, *, axis, keepdims, separator: reduced_shape(x.shape, axis, keepdims),
    _reduce_join_kernel,
    indices=("axis",),
)


@dispatchable
def reduce_join(
    inputs: Operand,
    axis: Any = None,
    keepdims: bool = False,
    separator: Any = "",
    name: str | None = None,
) -> Tensor:
    """Join the strings along some axes, or all of them.

    >>> tf.strings.reduce_join([["a", "b"], ["c", "d"]], 1, separator="-").numpy().tolist()
    [b'a-b', b'c-d']
    """
    x = as_tensor(inputs, string, op="reduce_join", argument="inputs")
    return _REDUCE_JOIN(
        x,
        axis=all_axes(x)[::-1] if axis is None else axis,
        keepdims=bool(keepdims),
        separator=as_bytes(separator, "reduce_join", "separator"),
    )


_PARSED = DTypeSet(
    dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.uint32, dtypes.uint64
)


def _parse_number(text: bytes, dtype: DType) -> int | float | None:
    """The number of `dtype` that `text` spells, if it spells one."""
    if b"_" in text:  # Python alone takes this for a separator of digits
        return None
    try:
        if dtype.is_integer:
            return dtype.numpy.type(int(text))
        return float.fromhex(text.decode()) if b"0x" in text.lower() else float(text)
    except (ValueError, OverflowError):
        return None


def parse_numbers(items: list[bytes], dtype: DType, blame: Callable[[int], str]) -> Array:
    """A vector of numbers. `blame(position)` says where a text that is none came from."""
    try:
        if b"_" not in b"".join(items):
            return np.array(list(map(int if dtype.is_integer else float, items)), dtype.numpy)
    except (ValueError, OverflowError):
        pass
    numbers = [_parse_number(item, dtype) for item in items]
    if None in numbers:
        position = numbers.index(None)
        if dtype.is_integer and _parse_number(items[position], dtypes.float64) is not None:
            way_out = f"It must be whole, from {dtype.min} to {dtype.max}: or read it as a float."
        else:
            way_out = "Write numbers as in -1234.5, skip any header, or read it as a string."
        raise InvalidArgumentError(
            f"{blame(position)} is {brief(items[position])}, which is no {dtype.name}. {way_out}"
        )
    return np.array(numbers, dtype.numpy)


def _to_number_kernel(xp: Namespace, x: Array, *, out_type: DType) -> Array:
    def blame(position: int) -> str:
        return f"to_number: `input`{list(map(int, np.unravel_index(position, x.shape))) or ''}"

    return parse_numbers(x.ravel().tolist(), out_type, blame).reshape(x.shape)


_TO_NUMBER = Op(
    "to_number",
    {"input": STRING},
    lambda x, *, out_type: Value(out_type, x.shape),
    _to_number_kernel,
    rows=rows.apart,
)


@elementwise_dispatchable
def to_number(input: Operand, out_type: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """The number that each string spells.

    >>> tf.strings.to_number(["1.5", " -2e3"]).numpy().tolist()
    [1.5, -2000.0]
    """
    return _TO_NUMBER(input, out_type=checked_dtype("to_number", out_type, _PARSED, "out_type"))


def _as_string_kernel(xp: Namespace, x: Array, *, pattern: bytes) -> Array:
    def real(number: float) -> bytes:  # C pads inf and nan with spaces, where Python takes zeros
        spaced = pattern if math.isfinite(number) else pattern.replace(b"%0", b"%", 1)
        return spaced % number

    if x.dtype.kind == "b":
        return each(lambda flag: b"true" if flag else b"false", x)
    if x.dtype.kind == "c":
        return each(lambda z: b"(%s,%s)" % (real(z.real), real(z.imag)), x)
    return each(pattern.__mod__ if x.dtype.kind in "iuO" else real, x)


_AS_STRING = Op(
    "as_string",
    {"input": NUMBER | BOOL | STRING},
    lambda x, *, pattern: Value(string, x.shape),
    _as_string_kernel,
    runs_on="host",
    rows=rows.apart,
)


@elementwise_dispatchable
def as_string(
    input: Operand,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Each element as text, in the manner of C's printf. `fill` is one of its flags.

    >>> tf.as_string([1.5, 20.0], precision=2, width=6, fill="0").numpy().tolist()
    [b'001.50', b'020.00']
    """
    op = "as_string"
    x, flag = as_tensor(input, op=op, argument="input"), as_bytes(fill, op, "fill")
    precision, width = static_int(precision, op, "precision"), static_int(width, op, "width")
    inexact = x.dtype.is_floating or x.dtype.is_complex
    if not inexact and (precision >= 0 or scientific or shortest):
        raise ArgumentError(
            f"{op}: `precision`, `scientific` and `shortest` are for floats, and `input` is "
            f"{x.dtype.name}. Leave them out, or use tf.cast."
        )
    if scientific and shortest:
        raise ArgumentError(f"{op}: `scientific` and `shortest` are both set. Choose one.")
    if flag not in (b"", b" ", b"+", b"-", b"0", b"#"):
        raise must_be(op, "fill", fill, "' ', '+', '-', '0' or '#'")
    if max(width, precision) > _WIDEST:
        raise ArgumentError(
            f"{op}: `width` is {width} and `precision` {precision}, but the limit is {_WIDEST}."
        )
    flag = b"" if x.dtype.is_unsigned and flag in b" +" else flag  # C gives these no sign
    style = b"e" if scientific else b"g" if shortest else b"f"
    pattern = b"%" + flag + (b"%d" % width if width > 0 else b"")
    pattern += b".%d" % precision if precision >= 0 else b""
    pattern += style if inexact else b"d" if x.dtype.is_integer else b"s"
    return _AS_STRING(x, pattern=pattern)
