"""TensorShape and Dimension: static shapes as users see them, with None for what is unknown."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tfmini._core import hooks, rules
from tfmini._core.errors import ShapeError, brief
from tfmini._core.sizes import Poly, Shape, Size, unknown


def _as_size(value: Any) -> int | None:
    if value is None or isinstance(value, Dimension):
        return None if value is None else value.value
    try:
        size = operator.index(value)
    except TypeError:
        raise TypeError(
            f"A static size is an integer or None, not the {type(value).__name__} {brief(value)}."
        ) from None
    if size < 0:
        raise ShapeError(f"A static size cannot be {size}. Write None for an unknown size.")
    return size


def _binary(function: Callable[[int, int], object], *, sized: bool = True) -> Callable[..., Any]:
    def method(self: Dimension, other: object) -> Any:
        try:
            size = _as_size(other)
        except (TypeError, ValueError):
            return NotImplemented
        result = None if self.value is None or size is None else function(self.value, size)
        return Dimension(result) if sized else result

    return method


class Dimension:
    """One static size, as TensorFlow 1 had it. It serves wherever an integer does.

    >>> tf.compat.v1.Dimension(3) * 2, tf.compat.v1.Dimension(None) + 1
    (Dimension(6), Dimension(None))
    """

    __slots__ = ("_size",)

    def __init__(self, value: Any) -> None:
        self._size = _as_size(value)

    @property
    def value(self) -> int | None:
        return self._size

    def is_compatible_with(self, other: object) -> bool:
        return TensorShape([self]).is_compatible_with([other])

    def assert_is_compatible_with(self, other: object) -> None:
        self.merge_with(other)

    def merge_with(self, other: object) -> Dimension:
        return Dimension(TensorShape([self]).merge_with([other])[0])

    def __index__(self) -> int:
        if self._size is None:
            raise TypeError("Dimension(None) is not a number. Take the size from tf.shape(x)[i].")
        return self._size

    def __bool__(self) -> bool:
        return bool(self._size)

    def __hash__(self) -> int:
        return hash(self._size)

    def __repr__(self) -> str:
        return f"Dimension({self._size})"

    def __str__(self) -> str:
        return "?" if self._size is None else str(self._size)

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__, __rsub__ = _binary(operator.sub), _binary(lambda a, b: b - a)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(lambda a, b: b // a)
    __mod__, __rmod__ = _binary(operator.mod), _binary(lambda a, b: b % a)
    __eq__, __ne__ = _binary(operator.eq, sized=False), _binary(operator.ne, sized=False)
    __lt__, __le__ = _binary(operator.lt, sized=False), _binary(operator.le, sized=False)
    __gt__, __ge__ = _binary(operator.gt, sized=False), _binary(operator.ge, sized=False)


def dimension_value(dimension: Dimension | int | None) -> int | None:
    """The integer or None in a Dimension; anything else unchanged.

    >>> tf.compat.dimension_value(tf.compat.v1.Dimension(3))
    3
    """
    return dimension.value if isinstance(dimension, Dimension) else dimension


class TensorShape:
    """What is known of a shape before anything runs: a size, or the rank, may be None.

    >>> shape = tf.TensorShape([None, 3])
    >>> shape.rank, shape[1], shape.is_compatible_with([5, 3]), shape.merge_with([5, None])
    (2, 3, True, TensorShape([5, 3]))
    """

    __slots__ = ("_sizes",)
    _sizes: tuple[int | None, ...] | None

    def __init__(self, dims: Any) -> None:
        if dims is None or isinstance(dims, TensorShape):
            self._sizes = None if dims is None else dims._sizes
        elif isinstance(dims, Iterable) and getattr(dims, "ndim", 1) != 0:
            self._sizes = tuple(map(_as_size, dims))
        else:
            self._sizes = (_as_size(dims),)

    @staticmethod
    def _of(shape: Sequence[Size | None] | None) -> TensorShape:
        made = object.__new__(TensorShape)
        sizes: Any = shape and [None if isinstance(n, Poly) else n for n in shape]
        made._sizes = None if sizes is None else tuple(sizes)
        return made

    def _symbolic(self) -> Shape:
        """This shape as rules take it, with a fresh symbol for each None."""
        sizes = self._sizes
        return None if sizes is None else tuple([unknown() if n is None else n for n in sizes])

    def _known(self, wanted: str) -> tuple[int | None, ...]:
        if self._sizes is None:
            raise ShapeError(
                f"A shape of unknown rank has no {wanted}. Use tf.shape(x) and tf.rank(x), or "
                "declare the rank with tf.ensure_shape."
            )
        return self._sizes

    @property
    def rank(self) -> int | None:
        return None if self._sizes is None else len(self._sizes)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._sizes is None else [Dimension(size) for size in self._sizes]

    @property
    def _dims(self) -> tuple[int | None, ...] | None:
        return self._sizes

    def as_list(self) -> list[Any]:
        return list(self._known("list of sizes"))

    def is_fully_defined(self) -> bool:
        return self._sizes is not None and None not in self._sizes

    def num_elements(self) -> int | None:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: object) -> bool:
        return rules.compatible(self._symbolic(), TensorShape(other)._symbolic())

    def is_subtype_of(self, other: object) -> bool:
        """Whether every tensor of this shape also has the shape `other`."""
        mine, theirs = self._sizes, TensorShape(other)._sizes
        if mine is None or theirs is None:
            return theirs is None
        return len(mine) == len(theirs) and all(n is None or m == n for m, n in zip(mine, theirs))

    def merge_with(self, other: object) -> TensorShape:
        other = TensorShape(other)
        if not self.is_compatible_with(other):
            raise ShapeError(f"Shapes {self} and {other} are not compatible.")
        return self._of(rules.merge(self._symbolic(), other._symbolic(), "shapes"))

    def most_specific_compatible_shape(self, other: object) -> TensorShape:
        return self._of(rules.join(self._symbolic(), TensorShape(other)._symbolic()))

    def concatenate(self, other: object) -> TensorShape:
        mine, theirs = self._sizes, TensorShape(other)._sizes
        return self._of(None if mine is None or theirs is None else mine + theirs)

    def with_rank(self, rank: int) -> TensorShape:
        return self._of(rules.with_rank(self._symbolic(), rank, "the tensor"))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        return self._of(rules.at_least(self._symbolic(), rank, "the tensor"))

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if len(self._sizes or ()) > rank:
            raise ShapeError(f"Shape {self} must have rank {rank} or less.")
        return self

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: object) -> None:
        if (rank := TensorShape(other).rank) is not None:
            self.with_rank(rank)

    def assert_is_compatible_with(self, other: object) -> None:
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ShapeError(f"Shape {self} is not fully defined.")

    def __getitem__(self, key: Any) -> Any:
        if self._sizes is not None:
            return self._of(self._sizes[key]) if isinstance(key, slice) else self._sizes[key]
        if not isinstance(key, slice):
            return None
        bounded = key.stop is not None and min(key.start or 0, key.stop) >= 0 and key.step is None
        return self._of((None,) * (key.stop - (key.start or 0)) if bounded else None)

    def __len__(self) -> int:
        return len(self._known("length"))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._known("sizes to iterate over"))

    def __bool__(self) -> bool:
        return self._sizes is not None

    __add__ = concatenate

    def __radd__(self, other: object) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._sizes == TensorShape(other)._sizes
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._sizes,)

    def _repr_html_(self) -> str | None:
        return hooks.html(self)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._sizes is None else list(self._sizes)})"

    def __str__(self) -> str:
        return "<unknown>" if self._sizes is None else str(self._sizes)


ShapeLike = TensorShape | Sequence[int | None] | None
