"""The run-time shape as a tensor, and the ops that change a shape and move no data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini._core import interop, rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, SHAPE_OF, DType, DTypeLike, DTypeSet, as_dtype, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.indices import static_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, Size, Sizes, all_known, is_above, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value


def _measure(name: str, measure: Any, result_shape: Any) -> Op:
    """An op whose result is `measure(x.shape)`, and so is known without computing x."""

    def rule(x: Value, *, out_type: DType, **attrs: Any) -> Value:
        if out_type is not int32 and out_type is not int64:
            raise ArgumentError(f"`out_type` is {out_type.name}, but must be int32 or int64.")
        if x.shape is not None and out_type is int32:
            for size in np.array(measure(x.shape, **attrs), object).flat:
                if is_above(size, 2**31 - 1):
                    raise ShapeError(
                        f"{size}, from shape {show(x.shape)}, does not fit int32. Pass "
                        "out_type=tf.int64."
                    )
        return Value(out_type, result_shape(x.shape))

    def kernel(xp: Namespace, x: Value, *, out_type: DType, **attrs: Any) -> Array:
        return measure(x.shape, **attrs)

    return Op(name, {"input": SHAPE_OF}, rule, kernel, elements=kernel, rows=rows.measured)


def _size_along(static_shape: Sizes, axis: int) -> Size:
    return static_shape[rules.axis_in(axis, static_shape)]


_SHAPE = _measure("shape", tuple, lambda sizes: (unknown() if sizes is None else len(sizes),))
_SIZE = _measure("size", math.prod, lambda _: ())
_RANK = _measure("rank", len, lambda _: ())
_SIZE_ALONG = _measure("size_along", _size_along, lambda _: ())


@dispatchable
def shape(input: Operand, out_type: DTypeLike = None, name: str | None = None) -> Tensor:
    """The true sizes of a tensor, as a tensor. Unlike `x.shape` it never holds None.

    >>> @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    ... def measure(x):
    ...     print(x.shape)
    ...     return tf.shape(x)
    >>> measure(tf.ones([5, 3])).numpy().tolist()
    (None, 3)
    [5, 3]
    """
    return _SHAPE(input, out_type=int32 if out_type is None else as_dtype(out_type))


@dispatchable
def shape_n(input: object, out_type: DTypeLike = int32, name: str | None = None) -> list[Tensor]:
    """The tf.shape of each of several tensors.

    >>> [sizes.numpy().tolist() for sizes in tf.shape_n([tf.ones([2]), tf.ones([3, 4])])]
    [[2], [3, 4]]
    """
    if not isinstance(input, list | tuple) or not input:
        raise must_be("shape_n", "input", input, "a list of tensors")
    return [shape(each, out_type) for each in input]


@dispatchable
def size(input: Operand, out_type: DTypeLike = None, name: str | None = None) -> Tensor:
    """The number of elements, as a tensor.

    >>> int(tf.size(tf.ones([2, 3])))
    6
    """
    return _SIZE(input, out_type=int32 if out_type is None else as_dtype(out_type))


@dispatchable
def rank(input: Operand, name: str | None = None) -> Tensor:
    """The number of axes, as a tensor.

    >>> int(tf.rank(tf.ones([2, 3])))
    2
    """
    return _RANK(input, out_type=int32)


def size_along(x: Tensor, axis: int) -> int | Tensor:
    """One size of `x`: an int if it is static, else an int64 scalar."""
    sizes = x._value.shape
    if sizes is not None and -len(sizes) <= axis < len(sizes) and is_known(found := sizes[axis]):
        return found
    return _SIZE_ALONG(x, out_type=int64, axis=axis)


def view_gradient(upstream: Tensor, result: Tensor, x: Tensor, *_: Tensor, **__: object) -> Tensor:
    """The gradient of any op that only changes the shape."""
    return reshape_like(upstream, x)


def view(name: str, rule: Callable[..., Shape], id: str = "", **operands: DTypeSet) -> Op:
    """Declare an op that gives its first operand another shape, and moves no data."""
    return Op(name, operands, rule, gradients=[view_gradient], id=id)


_RESHAPE_LIKE = view("reshape_like", lambda x, like: like.shape, x=ANY, like=SHAPE_OF)


def surely_same_shape(a: Tensor, b: Tensor) -> bool:
    return a._value.shape is not None and a._value.shape == b._value.shape


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    """`x` in the shape of `like`, which the caller knows to have as many elements."""
    return x if surely_same_shape(x, like) else _RESHAPE_LIKE(x, like)


IDENTITY = Op("identity", {"input": ANY}, rules.same_shape, passes_gradient=True)
STOP_GRADIENT = Op("stop_gradient", {"input": ANY}, rules.same_shape)


@dispatchable
def identity(input: Any, name: str | None = None) -> Any:
    """The same data as a new tensor, on the device of the enclosing tf.device if there is one.

    >>> tf.identity([1, 2]).numpy().tolist()
    [1, 2]
    """
    if hasattr(type(input), "_components"):
        return input._with_components(
            [x if x is None else identity(x) for x in input._components()]
        )
    return IDENTITY(input)


@dispatchable
def stop_gradient(input: Operand, name: str | None = None) -> Tensor:
    """The same data, which gradients do not flow through.

    >>> x = tf.Variable(2.0)
    >>> with tf.GradientTape() as tape:
    ...     y = x * tf.stop_gradient(x)
    >>> float(tape.gradient(y, x))
    2.0
    """
    return Tensor(interop.detached(STOP_GRADIENT(input)._value))


def _expand_dims_rule(x: Value, *, axis: Shape) -> Shape:
    position = rules.only(axis, "axis")
    if x.shape is None or not is_known(position):
        return None if x.shape is None else rules.unknown_sizes(len(x.shape) + 1)
    position = rules.axis_in(position, x.shape, new=True)
    return (*x.shape[:position], 1, *x.shape[position:])


_EXPAND_DIMS = Op(
    "expand_dims", {"input": ANY}, _expand_dims_rule, indices=("axis",), gradients=[view_gradient]
)


@dispatchable
def expand_dims(input: Operand, axis: Operand, name: str | None = None) -> Tensor:
    """Insert an axis of size 1.

    >>> tf.expand_dims(tf.ones([2, 3]), -1).shape
    TensorShape([2, 3, 1])
    """
    return _EXPAND_DIMS(input, axis=axis)


def _squeeze_rule(x: Value, *, axis: tuple[int, ...]) -> Shape:
    if x.shape is None or not axis:
        return tuple(size for size in x.shape if size != 1) if all_known(x.shape) else None
    axes = {rules.axis_in(each, x.shape) for each in axis}
    for each in axes:
        if rules.differ(x.shape[each], 1):
            raise ShapeError(
                f"axis {each} of shape {show(x.shape)} has size {x.shape[each]}, and only an axis "
                "of size 1 can go. Index or reduce it instead."
            )
    return tuple(size for each, size in enumerate(x.shape) if each not in axes)


_SQUEEZE = view("squeeze", _squeeze_rule, input=ANY)


@dispatchable
def squeeze(input: Operand, axis: Operand | None = None, name: str | None = None) -> Tensor:
    """Drop the given axes of size 1, or all of them.

    >>> tf.squeeze(tf.ones([1, 2, 1]), 0).shape
    TensorShape([2, 1])
    """
    return _SQUEEZE(input, axis=() if axis is None else static_index(axis, "squeeze", "axis"))


def _ensure_shape_rule(x: Value, *, shape: TensorShape) -> Shape:
    claimed = shape._symbolic()
    if not rules.compatible(x.shape, claimed):
        raise ShapeError(f"the tensor has shape {show(x.shape)}, which does not fit {shape}.")
    return rules.merge(x.shape, claimed, "")


_ENSURE_SHAPE = Op("ensure_shape", {"x": ANY}, _ensure_shape_rule, passes_gradient=True)


@dispatchable
def ensure_shape(x: Operand, shape: object, name: str | None = None) -> Tensor:
    """`x` with more of its static shape known. The claim is checked, at the latest in the call.

    >>> tf.ensure_shape(tf.ones([2, 3]), [None, 3]).shape
    TensorShape([2, 3])
    """
    return _ENSURE_SHAPE(as_tensor(x, op="ensure_shape", argument="x"), shape=TensorShape(shape))


@dispatchable
def identity_n(input: Sequence[Operand], name: str | None = None) -> list[Tensor]:
    """The identity of each tensor in a list.

    >>> [each.numpy().tolist() for each in tf.identity_n([1, [2.0]])]
    [1, [2.0]]
    """
    if not isinstance(input, list | tuple):
        raise must_be("identity_n", "input", input, "a list of tensors")
    return [IDENTITY(each) for each in input]
