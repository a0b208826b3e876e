"""The diagonals and bands of matrices. Diagonal `k` holds the elements (i, i + k)."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, NUMBER, SHAPE_OF
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, all_known, is_known, is_nonnegative, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import one_of
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import rank, reshape_like, shape, size_along
from tfmini._ops.math.elementwise import greater_size, lesser_size
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_prod

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


def _band(k: Shape) -> tuple[int, int] | None:
    """The lowest and the highest diagonal, if they are known."""
    if k is not None and (len(k) not in (1, 2) or (all_known(k) and k[0] > k[-1])):
        raise ShapeError(f"`k` is {list(k)}, but must be one diagonal, or the lowest and highest.")
    return (k[0], k[-1]) if all_known(k) else None


def _lengths(xp: Namespace, k: Array, rows: int, columns: int) -> Array:
    return xp.minimum(rows + xp.minimum(k, 0), columns - xp.maximum(k, 0))


def _indents(xp: Namespace, k: Array, spare: Array, align: str) -> Array:
    """Where each diagonal starts in its row of a packed band, which has `spare` places over."""
    above, below = (side == "LEFT" for side in align.split("_"))
    return xp.where(((k >= 0) & above) | ((k <= 0) & below), 0, spare)


def _diag_rule(
    diagonal: Value, padding: Value, *, k: Shape, rows: Shape, columns: Shape, align: str
) -> Shape:
    rules.with_rank(padding.shape, 0, "padding_value")
    shape, band = rules.at_least(diagonal.shape, 1, "diagonal"), _band(k)
    given = rules.only(rows, "num_rows"), rules.only(columns, "num_cols")
    if shape is None or band is None:
        return (*shape[:-1], unknown(), unknown()) if shape and k and len(k) == 1 else None
    low, high = band
    if low != high and (len(shape) < 2 or rules.differ(shape[-2], high - low + 1)):
        raise ShapeError(
            f"`k` {[low, high]} names {high - low + 1} diagonals, but `diagonal` has shape "
            f"{show(shape)}. Its last axis but one must count them."
        )
    least = shape[-1] - min(high, 0), shape[-1] + max(low, 0)
    if given == (-1, -1):
        least = (greater_size(*least),) * 2
    sizes = [
        m if n == -1 else n if is_known(n) or is_nonnegative(n) else unknown()
        for n, m in zip(given, least)
    ]
    spare = sizes[0] - least[0], sizes[1] - least[1]
    if all_known((*sizes, *least)) and min(filter(is_known, spare)) != 0:
        raise ShapeError(
            f"`num_rows` and `num_cols` give {show(sizes)}, but these diagonals need {show(least)}."
            " Only one of the two may be larger; -1 stands for what is needed."
        )
    return (*shape[: -1 if low == high else -2], *sizes)


def _diag_kernel(xp: Namespace, diagonal: Array, padding: Array, **attrs: Any) -> Array:
    shape = tuple(filter(is_known, _diag_rule(diagonal, padding, **attrs) or ()))
    longest = diagonal.shape[-1]
    if not longest:
        return xp.broadcast_to(padding, shape)
    (rows, columns), low, high = shape[-2:], attrs["k"][0], attrs["k"][-1]
    i, j = xp.arange(rows)[:, None], xp.arange(columns)
    if low == high:
        spread = diagonal[..., None, xp.clip(j - max(low, 0), 0, longest - 1)]
        return xp.where(j == i + low, spread, padding)
    each = j - i
    inside, spare = (each >= low) & (each <= high), longest - _lengths(xp, each, rows, columns)
    along = xp.minimum(i, j) + _indents(xp, each, spare, attrs["align"])
    picked = diagonal[..., xp.where(inside, high - each, 0), xp.where(inside, along, 0)]
    return xp.where(inside, picked, padding)


def _part_rule(x: Value, padding: Value, *, k: Shape, align: str, strict: bool = False) -> Shape:
    rules.with_rank(padding.shape, 0, "padding_value")
    shape, band = rules.at_least(x.shape, 2, "input"), _band(k)
    if shape is None or band is None:
        return (*shape[:-2], unknown()) if shape and k and len(k) == 1 else None
    (low, high), (rows, columns) = band, shape[-2:]
    below = low < 0 and is_known(rows) and -low >= rows
    above = high > 0 and is_known(columns) and high >= columns
    if strict and (below or above):  # diag takes such bands, so its gradient must
        raise ShapeError(
            f"`k` is {list(k or ())}, but `input` {show(shape)} has the diagonals from {1 - rows} "
            f"to {columns - 1}."
        )
    longest = lesser_size(rows + min(high, 0), columns - max(low, 0))
    return (*shape[:-2], longest) if low == high else (*shape[:-2], high - low + 1, longest)


def _part_kernel(
    xp: Namespace, x: Array, padding: Array, *, k: tuple[int, ...], align: str, **_: object
) -> Any:
    if k[0] == k[-1]:
        return xp.diagonal(x, k[0], -2, -1)
    longest = min(x.shape[-2] + min(k[-1], 0), x.shape[-1] - max(k[0], 0))
    each = xp.arange(k[-1], k[0] - 1, -1)[:, None]
    lengths = _lengths(xp, each, *x.shape[-2:])
    along = xp.arange(longest) - _indents(xp, each, longest - lengths, align)
    inside = (along >= 0) & (along < lengths)
    rows, columns = (xp.where(inside, along + xp.maximum(sign * each, 0), 0) for sign in (-1, 1))
    return xp.where(inside, x[..., rows, columns], padding)


def _part_gradient(
    g: Tensor, _: Tensor, x: Tensor, padding: Tensor, *, k: object, align: str, **__: object
) -> Tensor:
    return _DIAG(g, 0, k=k, rows=size_along(x, -2), columns=size_along(x, -1), align=align)


_DIAG = Op(
    "diag",
    {"diagonal": ANY, "padding_value": ANY},
    _diag_rule,
    _diag_kernel,
    indices=("k", "rows", "columns"),
    gradients=[lambda g, *_, k, align, **__: _DIAG_PART(g, 0, k=k, align=align)],
)
_DIAG_PART: Op = Op(
    "diag_part",
    {"input": ANY, "padding_value": ANY},
    _part_rule,
    _part_kernel,
    indices=("k",),
    gradients=[_part_gradient],
)


def _packed(op: Op, x: Operand, padding: Operand, **attrs: object) -> Tensor:
    one_of(op.name, "align", attrs["align"], _ALIGNMENTS)
    x = as_tensor(x, op=op.name, argument=op.operand(0)[0])
    if padding.__class__ is int and not x.dtype.is_numeric:
        padding = bool(padding) if x.dtype.is_bool else padding or b""
    return op(x, padding, **attrs)


@dispatchable
def diag(
    diagonal: Operand,
    name: str | None = "diag",
    k: object = 0,
    num_rows: object = -1,
    num_cols: object = -1,
    padding_value: Operand = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with the given diagonal `k`, or band of diagonals (lowest, highest).

    A band has a row for each diagonal, highest first. `align` says to which side the shorter ones
    are pushed: those above the main diagonal, then those below.

    >>> tf.linalg.diag([1, 2], k=1).numpy().tolist()
    [[0, 1, 0], [0, 0, 2], [0, 0, 0]]
    """
    return _packed(
        _DIAG, diagonal, padding_value, k=k, rows=num_rows, columns=num_cols, align=align
    )


@dispatchable
def diag_part(
    input: Operand,
    name: str | None = "diag_part",
    k: object = 0,
    padding_value: Operand = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or a band of diagonals in the form that `diag` takes.

    >>> tf.linalg.diag_part([[1, 2], [3, 4]]).numpy().tolist()
    [1, 4]
    """
    return _packed(_DIAG_PART, input, padding_value, k=k, align=align, strict=True)


@dispatchable
def trace(x: Operand, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal.

    >>> int(tf.linalg.trace([[1, 2], [3, 4]]))
    5
    """
    return reduce_sum(diag_part(x), -1)


def _band_part_rule(x: Value, lower: Value, upper: Value) -> Shape:
    rules.with_rank(lower.shape, 0, "num_lower")
    rules.with_rank(upper.shape, 0, "num_upper")
    return rules.at_least(x.shape, 2, "input")


def _band_part_kernel(xp: Namespace, x: Array, lower: Array, upper: Array) -> Array:
    rows, columns = x.shape[-2:]
    i, j = xp.arange(rows)[:, None], xp.arange(columns)
    lower, upper = lower.astype(np.int64), upper.astype(np.int64)
    first, last = i - xp.where(lower < 0, rows, lower), i + xp.where(upper < 0, columns, upper)
    zero = np.array(b"" if x.dtype.hasobject else 0, x.dtype)
    return xp.where((j >= first) & (j <= last), x, zero)


def _find_wide_band(xp: Namespace, x: Value, lower: Array, upper: Array) -> Fault:
    return Fault(
        (lower.astype(np.int64) > x.known_shape[-2]) | (upper.astype(np.int64) > x.known_shape[-1]),
        lambda _, below, above: (
            f"`num_lower` is {below} and `num_upper` {above}, but they cannot exceed the rows and "
            f"columns of `input` {show(x.shape)}. Pass -1 to keep a whole triangle."
        ),
        (lower, upper),
    )


_BAND_PART: Op = Op(
    "band_part",
    {"input": ANY, "num_lower": INDEX, "num_upper": INDEX},
    _band_part_rule,
    _band_part_kernel,
    gradients=[lambda g, _, x, lower, upper: _BAND_PART(g, lower, upper)],
    check=Check((1, 2), _find_wide_band),
    rows=lambda x, *_: Rows(ordered=x.shape[-2:]),
)


@dispatchable
def band_part(
    input: Operand, num_lower: Operand, num_upper: Operand, name: str | None = None
) -> Tensor:
    """Keep so many diagonals below and above the main one, all if negative, and zero the rest.

    >>> tf.linalg.band_part([[1, 2], [3, 4]], -1, 0).numpy().tolist()
    [[1, 0], [3, 4]]
    """
    return _BAND_PART(input, num_lower, num_upper)


def _set_diag_rule(x: Value, diagonal: Value, *, k: Shape) -> Shape:
    wanted = _part_rule(x, Value(x.dtype, ()), k=k, align="", strict=True)
    if not rules.compatible(wanted, diagonal.shape):
        raise ShapeError(
            f"`diagonal` has shape {show(diagonal.shape)}, but those diagonals of `input` "
            f"{show(x.shape)} have {show(wanted)}."
        )
    if x.shape is None or diagonal.shape is None:
        return x.shape
    batch = rules.merge(x.shape[:-2], diagonal.shape[: len(x.shape) - 2], "the batch axes")
    return (*batch, *x.shape[-2:])


_TO_SET = checker("set_diag", _set_diag_rule, ("k",), input=ANY, diagonal=SHAPE_OF)


@dispatchable
def set_diag(
    input: Operand,
    diagonal: Operand,
    name: str | None = "set_diag",
    k: Operand = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The matrices with diagonal `k`, or a band in the form that `diag` takes, replaced.

    >>> tf.linalg.set_diag([[1, 2], [3, 4]], [8, 9]).numpy().tolist()
    [[8, 2], [3, 9]]
    """
    x, diagonal = as_tensors("set_diag", input=input, diagonal=diagonal)
    x = _TO_SET(x, diagonal, k=k)
    new, chosen = (
        diag(each, None, k, size_along(x, -2), size_along(x, -1), align=align)
        for each in (diagonal, ones_like(diagonal, dtypes.bool))
    )
    return reshape_like(select(chosen, new, x), x)


_DIAGONAL = checker(
    "tensor_diag", lambda x: rules.at_least(x.shape, 1, "diagonal"), diagonal=NUMBER
)


@dispatchable
def tensor_diag(diagonal: Operand, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, which holds diagonal[i] at [i, i] and zeros elsewhere.

    >>> tf.linalg.tensor_diag(tf.ones([2, 3])).shape
    TensorShape([2, 3, 2, 3])
    """
    x = _DIAGONAL(diagonal)
    return reshape(diag(reshape(x, [-1])), concat([shape(x), shape(x)], 0))


def _halves_rule(x: Value) -> Shape:
    if x.shape is None:
        return None
    first, second = x.shape[: len(x.shape) // 2], x.shape[len(x.shape) // 2 :]
    if not first or not rules.compatible(first, second):
        raise ShapeError(f"`input` has shape {show(x.shape)}, whose two halves must be equal.")
    return rules.merge(first, second, "") * 2


_HALVED = checker("tensor_diag_part", _halves_rule, input=NUMBER)


@dispatchable
def tensor_diag_part(input: Operand, name: str | None = None) -> Tensor:
    """The inverse of tensor_diag: the elements at [i, i], where i has half the axes.

    >>> tf.linalg.tensor_diag_part([[1, 2], [3, 4]]).numpy().tolist()
    [1, 4]
    """
    x = _HALVED(input)
    half = shape(x)[: rank(x) // 2]
    return reshape(diag_part(reshape(x, [reduce_prod(half)] * 2)), half)
