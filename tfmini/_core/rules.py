"""The pieces that shape rules are made of. All of them take unknown sizes and unknown ranks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TypeVar, overload

from tfmini._core.errors import ShapeError
from tfmini._core.sizes import Shape, Size, Sizes, is_known, show, unknown
from tfmini._core.values import Value

S = TypeVar("S", bound=Shape)


def same_shape(x: Value, *_: Value, **__: object) -> Shape:
    """The rule of an op whose result is shaped like its first operand."""
    return x.shape


def elementwise(*operands: Value, **_: object) -> Shape:
    """The rule of an op that broadcasts its operands against each other."""
    shape = operands[0].shape
    for operand in operands[1:]:
        shape = broadcast(shape, operand.shape)
    return shape


@overload
def broadcast(a: Sizes, b: Sizes) -> Sizes: ...
@overload
def broadcast(a: Shape, b: Shape) -> Shape: ...
def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    sizes = []
    for m, n in itertools.zip_longest(a[::-1], b[::-1], fillvalue=1):
        if m == n or n == 1:
            sizes.append(m)
        elif m == 1:
            sizes.append(n)
        elif is_known(m) and is_known(n):
            raise ShapeError(
                f"shapes {show(a)} and {show(b)} do not broadcast: {m} against {n} at axis "
                f"{-len(sizes) - 1}. Counted from the right, sizes must be equal or 1; "
                "tf.expand_dims adds an axis of size 1."
            )
        else:
            sizes.append(m if is_known(m) else n if is_known(n) else unknown())
    return tuple(sizes[::-1])


def differ(a: Size, b: Size) -> bool:
    """Whether two sizes are provably different."""
    return a != b and is_known(a - b)


def compatible(a: Shape, b: Shape) -> bool:
    return a is None or b is None or (len(a) == len(b) and not any(map(differ, a, b)))


def merge_size(a: Size, b: Size, what: str) -> Size:
    """The better known of two sizes that must be equal."""
    if differ(a, b):
        raise ShapeError(f"{what} must be equal, but are {a} and {b}.")
    return b if is_known(b) else a


@overload
def merge(a: Sizes, b: Shape, what: str) -> Sizes: ...
@overload
def merge(a: Shape, b: Shape, what: str) -> Shape: ...
def merge(a: Shape, b: Shape, what: str) -> Shape:
    """All that is known from two shapes that must be equal."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if not compatible(a, b):
        raise ShapeError(f"{what} must have the same shape, but have {show(a)} and {show(b)}.")
    return tuple(n if is_known(n) else m for m, n in zip(a, b))


def join(a: Shape, b: Shape) -> Shape:
    """What is known of a tensor that has either shape."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else unknown() for m, n in zip(a, b))


def unknown_sizes(rank: int) -> Sizes:
    return tuple(unknown() for _ in range(rank))


def with_rank(shape: Shape, rank: int, argument: str) -> Sizes:
    """`shape`, which must have this rank."""
    if shape is None:
        return unknown_sizes(rank)
    if len(shape) != rank:
        kind = ("a scalar", "a vector", "a matrix")[rank] if rank < 3 else f"of rank {rank}"
        raise ShapeError(f"`{argument}` must be {kind}, but has shape {show(shape)}.")
    return shape


def at_least(shape: S, rank: int, argument: str) -> S:
    """`shape`, which must have this rank or more."""
    if shape is not None and len(shape) < rank:
        raise ShapeError(
            f"`{argument}` must have rank {rank} or more, but has shape {show(shape)}. "
            "tf.expand_dims adds an axis."
        )
    return shape


def axis_in(axis: int, shape: Sizes, argument: str = "axis", *, new: bool = False) -> int:
    """`axis` counted from the front of `shape`; a `new` axis may also follow the last."""
    rank = len(shape) + new
    if not -rank <= axis < rank:
        way_out = f"Use {-rank} to {rank - 1}." if rank else "A scalar has no axes."
        raise ShapeError(f"`{argument}` {axis} is out of range for shape {show(shape)}. {way_out}")
    return axis % rank


def axes_in(axes: Iterable[Size], shape: Sizes, argument: str = "axis") -> tuple[int, ...]:
    """Those of `axes` that are known, counted from the front. None may occur twice."""
    found = tuple([axis_in(axis, shape, argument) for axis in axes if is_known(axis)])
    if len(set(found)) < len(found):
        raise ShapeError(
            f"`{argument}` is {list(axes)}, which names an axis of shape {show(shape)} twice. "
            "Give each axis once."
        )
    return found


def only(index: Shape, argument: str) -> Size:
    """The element of an index operand that must hold exactly one."""
    if index is None:
        return unknown(signed=True)
    if len(index) != 1:
        raise ShapeError(f"`{argument}` must be one integer, but is {list(index)}.")
    return index[0]


def as_sizes(index: S, argument: str) -> S:
    """An index operand that is to be a shape."""
    sizes: Shape = index
    if sizes and any(is_known(size) and size < 0 for size in sizes):
        raise ShapeError(f"`{argument}` is {list(sizes)}, but a size cannot be negative.")
    return index


def under_ids(x: Shape, ids: Shape, arguments: tuple[str, str]) -> Shape:
    """The shape of the slices of `x` that have an id each."""
    if x is None or ids is None:
        return None
    if not compatible(ids, x[: len(ids)]):
        raise ShapeError(
            f"`{arguments[1]}` has shape {show(ids)}, but that must be how the shape of "
            f"`{arguments[0]}`, {show(x)}, begins. Give one for each row."
        )
    return x[len(ids) :]


def replaced(shape: Sizes, axis: int, *sizes: Size) -> Sizes:
    """`shape` with `sizes`, which may be none or several, in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
