"""tensordot. It is an einsum only in its kernel: its ranks and axes may be unknown until then."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import NUMBER, SHAPE_OF
from tfmini._core.errors import ShapeError, brief
from tfmini._core.limits import HIGHEST_RANK
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, all_known, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.reshape import reshape
from tfmini._ops.linalg.einsum import Terms, contract
from tfmini._ops.math.arithmetic import conj


def _paired(a_axes: Shape, b_axes: Shape, packed: bool) -> tuple[Shape, Shape]:
    """If `packed`, both hold the whole of `axes`, flattened: a count, or one list after another."""
    if not packed or a_axes is None:
        return a_axes, b_axes
    if len(a_axes) != 1:
        return a_axes[: len(a_axes) // 2], a_axes[len(a_axes) // 2 :]
    (count,) = a_axes
    if not is_known(count):
        return None, None
    if not 0 <= count <= HIGHEST_RANK:
        raise ShapeError(f"`axes` is {count}, but a count of axes is from 0 to the rank.")
    return tuple(range(-count, 0)), tuple(range(count))


def _tensordot_rule(a: Value, b: Value, **axes: Any) -> Shape:
    a_axes, b_axes = _paired(**axes)
    if a_axes is not None and b_axes is not None and len(a_axes) != len(b_axes):
        raise ShapeError(
            f"`axes` names {list(a_axes)} of `a` and {list(b_axes)} of `b`. Name as many of each."
        )
    if a.shape is None or b.shape is None or a_axes is None or b_axes is None:
        return None
    left, right = rules.axes_in(a_axes, a.shape, "axes"), rules.axes_in(b_axes, b.shape, "axes")
    if not all_known(a_axes + b_axes):
        return rules.unknown_sizes(len(a.shape) + len(b.shape) - 2 * len(a_axes))
    for i, j in zip(left, right):
        if rules.differ(a.shape[i], b.shape[j]):
            raise ShapeError(
                f"axis {i} of `a` {show(a.shape)} is paired with axis {j} of `b` {show(b.shape)}, "
                f"but their sizes are {a.shape[i]} and {b.shape[j]}. Check `axes`."
            )
    free = [n for i, n in enumerate(a.shape) if i not in left]
    return (*free, *(n for j, n in enumerate(b.shape) if j not in right))


def _tensordot_terms(a_rank: int, b_rank: int, **axes: Any) -> Terms:
    a_axes, b_axes = (filter(is_known, each or ()) for each in _paired(**axes))
    left = [chr(256 + i) for i in range(a_rank)]
    paired = {j % b_rank: left[i] for i, j in zip(a_axes, b_axes)}
    right = [paired.get(j, chr(512 + j)) for j in range(b_rank)]
    result = [letter for letter in left + right if letter not in paired.values()]
    return "".join(left), "".join(right), "".join(result)


def _tensordot_kernel(xp: Namespace, a: Array, b: Array, **axes: Operand | None) -> Array:
    terms = _tensordot_terms(a.ndim, b.ndim, **axes)
    return contract(xp, (a, b), terms)


def _solved_kernel(
    xp: Namespace, like: Value, x: Array, y: Array, *, term: int, **axes: Operand | None
) -> Any:
    trio = [x, y]
    trio.insert(term, like)
    terms = list(_tensordot_terms(len(trio[0].shape), len(trio[1].shape), **axes))
    terms.append(terms.pop(term))
    return contract(xp, (x, y), tuple(terms), like.shape)


def _pull_tensordot(trio: list[Tensor], term: int, wanted: Sequence[bool], axes: Any) -> list[Any]:
    """Gradients for the two of (a, b, result) that gave `term`, whose place its upstream holds."""
    trio = [x if i == term else conj(x) for i, x in enumerate(trio)]
    sources = [i for i in range(3) if i != term]
    return [
        _SOLVED(trio[i], *trio[:i], *trio[i + 1 :], term=i, **axes) if is_wanted else None
        for i, is_wanted in zip(sources, wanted)
    ]


def _solved_pullback(
    gs: Any, _: object, inputs: Any, wanted: Any, *, term: int, **axes: object
) -> Any:
    trio = inputs[1:]
    trio.insert(term, gs[0])
    return [None, *_pull_tensordot(trio, term, wanted[1:], axes)]


_TENSORDOT = Op(
    "tensordot",
    {"a": NUMBER, "b": NUMBER},
    _tensordot_rule,
    _tensordot_kernel,
    indices=("a_axes", "b_axes"),
    pullback=lambda gs, _, inputs, wanted, **axes: _pull_tensordot([*inputs, *gs], 2, wanted, axes),
    costly=True,
    multiplies=True,
    rows=rows.summing,
)
_SOLVED = Op(
    "tensordot_gradient",
    {"like": SHAPE_OF, "x": NUMBER, "y": NUMBER},
    lambda like, *_, **__: like.shape,
    _solved_kernel,
    indices=("a_axes", "b_axes"),
    pullback=_solved_pullback,
    costly=True,
    multiplies=True,
    rows=rows.summing,
)


@dispatchable
def tensordot(a: Operand, b: Operand, axes: Operand, name: str | None = None) -> Tensor:
    """The sum of products over paired axes: two lists of them, or how many, where `a` meets `b`.

    >>> tf.tensordot(tf.ones([2, 3, 4]), tf.ones([3, 5]), [[1], [0]]).shape
    TensorShape([2, 4, 5])
    """
    if not isinstance(axes, list | tuple | int):
        axes = as_tensor(axes, op="tensordot", argument="axes")
    outline = (len(axes),) if isinstance(axes, list | tuple) else getattr(axes, "shape", None)
    if outline and tuple(outline)[:1] not in ((), (2,), (None,)):
        raise ShapeError(
            f"tensordot: `axes` is {brief(axes)}, but must be a count, or a pair: axes of `a` and "
            "axes of `b`."
        )
    if isinstance(axes, list | tuple):
        return _TENSORDOT(a, b, a_axes=axes[0], b_axes=axes[1], packed=False)
    flat = reshape(axes, [-1]) if isinstance(axes, Tensor) else axes
    return _TENSORDOT(a, b, a_axes=flat, b_axes=flat, packed=True)
