"""Tensors from values, from shapes and from ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfmini._core import dtypes, rows, rules
from tfmini._core.convert import as_tensor, operand_value
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import ANY, SHAPE_OF, DType, DTypeLike, DTypeSet, as_dtype
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, UnimplementedError
from tfmini._core.indices import as_index, static_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, all_known, is_known, is_nonnegative, unknown
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Literal, Value
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import IDENTITY


@dispatchable
def convert_to_tensor(
    value: Operand, dtype: DTypeLike = None, dtype_hint: DTypeLike = None, name: str | None = None
) -> Tensor:
    """A tensor from Python values, an array or a variable. A tensor is returned, and never cast.

    >>> tf.convert_to_tensor([1, 2], dtype_hint=tf.float32).dtype
    tf.float32
    """
    hint = None if dtype_hint is None else as_dtype(dtype_hint)
    dtype = None if dtype is None else as_dtype(dtype)
    return _own(as_tensor(value, dtype, hint=hint, truncate=True))


def _own(tensor: Tensor) -> Tensor:
    """A literal as a tensor that can be watched, placed and fed."""
    return IDENTITY(tensor) if tensor._value.__class__ is Literal else tensor


@dispatchable
def constant(
    value: Operand, dtype: DTypeLike = None, shape: object = None, name: str | None = "Const"
) -> Tensor:
    """A tensor with a copy of `value`. Python ints are int32, or int64 if large; floats float32.

    >>> tf.constant([1, 2, 3, 4], shape=[2, 2]).numpy().tolist()
    [[1, 2], [3, 4]]
    """
    dtype = None if dtype is None else as_dtype(dtype)
    tensor = as_tensor(value, dtype, op="constant", truncate=True)
    if shape is None:
        return _own(tensor)
    sizes, count = static_index(shape, "constant", "shape"), tensor.shape.num_elements()
    if count == 1:
        return fill(sizes, reshape(tensor, []))
    if count is not None and count != math.prod(sizes):
        raise ArgumentError(
            f"constant: `value` has {count} elements, and `shape` {list(sizes)} needs "
            f"{math.prod(sizes)}. Give that many, or one."
        )
    return reshape(tensor, sizes)


def _literal_behind(value: Any) -> Literal | None:
    """What `constant` was given, where that is too large to compile in and is an input."""
    while getattr(value, "graph", None) is not None:
        if value.node is None:
            captures = value.graph.captures.items()
            value = next((outer for outer, inner in captures if inner is value), None)
        else:
            value = value.node.operands[0] if value.node.op is IDENTITY else None
    return value if value.__class__ is Literal else None


def get_static_value(tensor: object, partial: bool = False) -> Any:
    """The value of a tensor if it is known while tracing, else None.

    With `partial`, an integer tensor of which a part is known gives None for the rest.

    >>> tf.get_static_value(tf.constant([1, 2])).tolist()
    [1, 2]
    """
    if not isinstance(tensor, Tensor):
        return None if converts_to_tensor(tensor) else tensor
    value = tensor._value
    if isinstance(value, Concrete):
        return tensor.numpy()
    if (known := getattr(value, "constant", None) or _literal_behind(value)) is not None:
        return Tensor(known).numpy()
    elements = value.elements
    if elements is not None and all(map(is_known, elements.flat)):
        return elements.astype(value.dtype.numpy)[()]
    if elements is None or not partial or not elements.ndim:
        return None
    return np.frompyfunc(lambda size: size if is_known(size) else None, 1, 1)(elements)


def _fill_rule(value: Value, *, dims: Shape) -> Shape:
    rules.with_rank(value.shape, 0, "value")
    return rules.as_sizes(dims, "dims")


def _fill_kernel(xp: Namespace, value: Array, *, dims: tuple[int, ...]) -> Array:
    return xp.broadcast_to(value, dims).copy()


_FILL = Op(
    "fill",
    {"value": ANY},
    _fill_rule,
    _fill_kernel,
    indices=("dims",),
    gradients=[lambda g, _, value, *, dims: sum_like(g, value)],
    elements=_fill_kernel,
    rows=rows.sized,
)
_FILL_LIKE = Op(
    "fill_like",
    {"input": SHAPE_OF},
    lambda x, *, dtype, value: Value(dtype or x.dtype, x.shape),
    lambda xp, x, *, dtype, value: xp.full(x.shape, value, (dtype or x.dtype).numpy),
    rows=rows.apart,
)


def _no_layout(op: str, layout: object) -> None:
    if layout is not None:
        raise UnimplementedError(
            f"{op}: `layout` needs DTensor, which tfmini lacks. Leave it None."
        )


def _plain(op: str, number: int, dtype: DType) -> Any:
    """0 or 1 as a Python value that converts to `dtype`."""
    if dtype is dtypes.string and number:
        raise ArgumentError(f"{op}: a string has no 1. Use tf.fill.")
    return b"" if dtype is dtypes.string else bool(number) if dtype.is_bool else number


def zero_of(dtype: DType) -> Any:
    """0, False or the empty string: the Python value that tf.zeros fills with."""
    return _plain("zeros", 0, dtype)


def _filled(op: str, number: int, shape: object, dtype: DTypeLike, layout: object) -> Tensor:
    _no_layout(op, layout)
    dtype, dims = as_dtype(dtype), as_index(shape, op, "shape")
    if isinstance(dims, tuple) and min(dims, default=0) < 0:
        raise ShapeError(f"{op}: `shape` is {list(dims)}, but a size cannot be negative.")
    return _FILL(Tensor(operand_value(_plain(op, number, dtype), dtype, op, "value")), dims=dims)


def _filled_like(op: str, number: int, x: Operand, dtype: DTypeLike, layout: object) -> Tensor:
    _no_layout(op, layout)
    x, dtype = as_tensor(x, op=op, argument="input"), None if dtype is None else as_dtype(dtype)
    return _FILL_LIKE(x, dtype=dtype, value=_plain(op, number, dtype or x.dtype))


@dispatchable
def fill(dims: Operand, value: Operand, name: str | None = None, layout: object = None) -> Tensor:
    """A tensor of one scalar, repeated.

    >>> tf.fill([2, 3], 7).numpy().tolist()
    [[7, 7, 7], [7, 7, 7]]
    """
    _no_layout("fill", layout)
    return _FILL(value, dims=dims)


@dispatchable
def zeros(
    shape: Operand,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
    layout: object = None,
) -> Tensor:
    """A tensor of zeros, or of empty strings.

    >>> tf.zeros([2], tf.int64).numpy().tolist()
    [0, 0]
    """
    return _filled("zeros", 0, shape, dtype, layout)


@dispatchable
def ones(
    shape: Operand,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
    layout: object = None,
) -> Tensor:
    """A tensor of ones.

    >>> tf.ones([2]).numpy().tolist()
    [1.0, 1.0]
    """
    return _filled("ones", 1, shape, dtype, layout)


@elementwise_dispatchable
def zeros_like(
    input: Operand, dtype: DTypeLike = None, name: str | None = None, layout: object = None
) -> Tensor:
    """Zeros in the shape, and by default the dtype, of `input`.

    >>> tf.zeros_like([[1, 2]]).numpy().tolist()
    [[0, 0]]
    """
    return _filled_like("zeros_like", 0, input, dtype, layout)


@elementwise_dispatchable
def ones_like(
    input: Operand, dtype: DTypeLike = None, name: str | None = None, layout: object = None
) -> Tensor:
    """Ones in the shape, and by default the dtype, of `input`.

    >>> tf.ones_like([[1, 2]], tf.bool).numpy().tolist()
    [[True, True]]
    """
    return _filled_like("ones_like", 1, input, dtype, layout)


_WIDENING = [*map(as_dtype, ("int32", "int64", "float16", "bfloat16", "float32", "float64"))]
_STEPPED = DTypeSet(*_WIDENING)


def _steps_rule(start: Value, limit: Value, delta: Value) -> Value:
    for argument, value in (("start", start), ("limit", limit), ("delta", delta)):
        rules.with_rank(value.shape, 0, argument)
    return Value(dtypes.int64, ())


def _steps_kernel(xp: Namespace, start: Array, limit: Array, delta: Array) -> int:
    span = limit.item() - start.item() if start.dtype.kind == "i" else limit - start
    if delta == 0 or not (span == 0 or (span > 0) == (delta > 0)) or not abs(span) < math.inf:
        raise InvalidArgumentError(
            f"range: steps of `delta` {delta} never lead from `start` {start} to `limit` {limit}. "
            "Change the sign of `delta`, or the bounds."
        )
    count = -(-span // delta.item()) if start.dtype.kind == "i" else np.ceil(abs(span / delta))
    if not count < 2**62:
        raise ShapeError(f"range: from {start} to {limit} by {delta} is too many steps.")
    return int(count)


def _steps_elements(xp: Namespace, start: Array, limit: Array, delta: Array) -> Any:
    span = limit.item() - start.item()
    return span if delta.item() == 1 and (not is_known(span) or is_nonnegative(span)) else unknown()


# Counting apart from stepping leaves only the length, and not the start, to be compiled for.
STEPS = Op(
    "range",
    {"start": _STEPPED, "limit": _STEPPED, "delta": _STEPPED},
    _steps_rule,
    _steps_kernel,
    elements=_steps_elements,
    runs_on="host",
    id="range_steps",
)


def _range_kernel(xp: Namespace, start: Array, delta: Array, *, count: tuple[int]) -> Array:
    return start + xp.arange(count[0]).astype(start.dtype) * delta


RANGE = Op(
    "range",
    {"start": _STEPPED, "delta": _STEPPED},
    lambda start, delta, *, count: count or (unknown(),),
    _range_kernel,
    indices=("count",),
    elements=_range_kernel,
    rows=rows.flat,
)


def _range_bounds(start: object, limit: object, delta: object, dtype: DTypeLike) -> list[Tensor]:
    """The start, the limit and the step of a range, as scalars of one dtype."""
    given = {"start": 0, "limit": start} if limit is None else {"start": start, "limit": limit}
    dtype = None if dtype is None else as_dtype(dtype)
    tensors = [
        as_tensor(x, None if converts_to_tensor(x) else dtype, op="range", argument=argument)
        for argument, x in {**given, "delta": delta}.items()
    ]
    tensors = [reshape(x, []) if x._value.shape == (1,) else x for x in tensors]
    own = [dtypes.int32 if x.dtype.is_integer and x.dtype.size < 4 else x.dtype for x in tensors]
    for found in [dtype] if dtype else own:
        if found not in _STEPPED:
            raise ArgumentError(f"range: cannot count in {found.name}. Use one of {_STEPPED}.")
    dtype = dtype or max(own, key=_WIDENING.index)
    return [_constant_cast(tensor, dtype) for tensor in tensors]


def _constant_cast(x: Tensor, dtype: DType) -> Tensor:
    value = get_static_value(x) if x.dtype is not dtype and all_known(x._value.shape) else None
    return cast(x, dtype) if value is None else as_tensor(value, dtype, truncate=True)


@dispatchable
def range(
    start: Operand,
    limit: Operand | None = None,
    delta: Operand = 1,
    dtype: DTypeLike = None,
    name: str | None = "range",
) -> Tensor:
    """The numbers from `start` up to, and not including, `limit`.

    >>> tf.range(3).numpy().tolist(), tf.range(5, 0, -2).numpy().tolist()
    ([0, 1, 2], [5, 3, 1])
    """
    start, limit, delta = bounds = _range_bounds(start, limit, delta, dtype)
    values = [get_static_value(bound) for bound in bounds]
    if any(value is None or value.ndim for value in values):
        return RANGE(start, delta, count=STEPS(start, limit, delta))
    with np.errstate(all="ignore"):
        count = _steps_kernel(np, *values)
    return RANGE(start, delta, count=count)


def is_symbolic_tensor(tensor: object) -> bool:
    """Whether this is a tensor of a graph, which has no value yet.

    >>> tf.is_symbolic_tensor(tf.ones([])), bool(tf.function(tf.is_symbolic_tensor)(tf.ones([])))
    (False, True)
    """
    return isinstance(tensor, Tensor) and not isinstance(tensor._value, Concrete)
