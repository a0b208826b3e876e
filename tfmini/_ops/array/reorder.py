"""reverse and transpose: the same elements in another order."""

from __future__ import annotations

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.reduce import all_axes


def _reverse_rule(x: Value, *, axis: Shape) -> Shape:
    if x.shape is not None and axis is not None:
        rules.axes_in(axis, x.shape)
    return x.shape


def _reverse_kernel(xp: Namespace, x: Array, *, axis: tuple[int, ...]) -> Array:
    return xp.flip(x, axis) if axis else x


_REVERSE = Op(
    "reverse",
    {"tensor": ANY},
    _reverse_rule,
    _reverse_kernel,
    indices=("axis",),
    gradients=[lambda upstream, result, x, *, axis: reverse(upstream, axis)],
    elements=_reverse_kernel,
    rows=lambda x, *, axis: Rows(mirrored=axis),
)


@dispatchable
def reverse(tensor: Operand, axis: Operand, name: str | None = None) -> Tensor:
    """Reverse the order of the elements along some axes, given as int32 or int64.

    >>> tf.reverse([[1, 2, 3], [4, 5, 6]], tf.constant([1], tf.int64)).numpy().tolist()
    [[3, 2, 1], [6, 5, 4]]
    """
    return _REVERSE(tensor, axis=axis)


def _transpose_rule(x: Value, *, perm: Shape, inverse: bool) -> Shape:
    if perm is None:
        return x.shape and rules.unknown_sizes(len(x.shape))
    sizes = rules.unknown_sizes(len(perm)) if x.shape is None else x.shape
    if len(perm) != len(sizes):
        raise ShapeError(f"`perm` is {list(perm)}, but must name each axis of {show(sizes)} once.")
    axes = rules.axes_in(perm, sizes, "perm")
    if inverse:
        perm = tuple(_inverted(axes)) if len(axes) == len(perm) else rules.unknown_sizes(len(perm))
    return tuple(sizes[axis] if is_known(axis) else unknown() for axis in perm)


def _inverted(perm: tuple[int, ...]) -> list[int]:
    return sorted(range(len(perm)), key=lambda position: perm[position] % len(perm))


def _transpose_kernel(xp: Namespace, x: Array, *, perm: tuple[int, ...], inverse: bool) -> Array:
    return x.transpose(_inverted(perm) if inverse else [axis % x.ndim for axis in perm])


_TRANSPOSE: Op = Op(
    "transpose",
    {"a": ANY},
    _transpose_rule,
    _transpose_kernel,
    indices=("perm",),
    gradients=[lambda g, _, x, *, perm, inverse: _TRANSPOSE(g, perm=perm, inverse=not inverse)],
    elements=_transpose_kernel,
    rows=rows.apart,
)


@dispatchable
def transpose(
    a: Operand, perm: Operand | None = None, conjugate: bool = False, name: str | None = "transpose"
) -> Tensor:
    """Permute the axes, or by default reverse their order.

    >>> tf.transpose(tf.ones([2, 3, 4]), [2, 0, 1]).shape
    TensorShape([4, 2, 3])
    """
    a = as_tensor(a, op="transpose", argument="a")
    result = _TRANSPOSE(a, perm=all_axes(a)[::-1] if perm is None else perm, inverse=False)
    return conj(result) if conjugate and a.dtype.is_complex else result
