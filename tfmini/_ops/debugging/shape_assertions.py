"""Assertions about ranks and sizes. They are shape rules, so they cost a call nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tfmini._core import hooks, rules
from tfmini._core.convert import as_tensor, dtype_of
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import SHAPE_OF, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.op import Op
from tfmini._core.shapes import Dimension
from tfmini._core.sizes import Shape, Size, all_known, is_known, show
from tfmini._core.tensor import Operand, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.debugging.assertions import preface


def _rank_rule(x: Value, *, rank: Shape, wanted: str, message: str) -> list[Value]:
    """`wanted` tells how the rank must relate to `rank`: "is", "at least" or "in"."""
    ranks = rank if wanted == "in" else (rules.only(rank, "rank"),)
    if x.shape is None or not all_known(ranks):
        return []
    if len(x.shape) < ranks[0] if wanted == "at least" else len(x.shape) not in ranks:
        more = " or more" * (wanted == "at least")
        words = f"a rank in {list(ranks)}" if wanted == "in" else f"rank {ranks[0]}{more}"
        raise ShapeError(f"{message}`x` must have {words}, but has shape {show(x.shape)}.")
    return []


_RANK = Op("assert_rank", {"x": SHAPE_OF}, _rank_rule, indices=("rank",), effect=True)


@dispatchable
def assert_rank(x: Operand, rank: Operand, message: object = None, name: str | None = None) -> Any:
    """Raise unless `x` has this rank: while tracing if that is known, else in the call.

    >>> tf.debugging.assert_rank([[1, 2]], 2)
    """
    _RANK(x, rank=rank, wanted="is", message=preface(message))
    return hooks.last_operation()


@dispatchable
def assert_rank_at_least(
    x: Operand, rank: Operand, message: object = None, name: str | None = None
) -> Any:
    """Raise unless `x` has this rank or a higher one.

    >>> tf.debugging.assert_rank_at_least([[1, 2]], 1)
    """
    _RANK(x, rank=rank, wanted="at least", message=preface(message))
    return hooks.last_operation()


# In a pattern: a size; None for any size; Ellipsis, first, for any leading axes; a position among
# the sizes that are tensors, as a 1-tuple; or a name, as a string.
Pattern = tuple[Any, ...]


def _aligned(shape: Shape, pattern: Pattern, which: str) -> Iterable[tuple[int, Size, Any]]:
    """The axes that a pattern speaks of, with their sizes and its entries."""
    open_ended = pattern[:1] == (...,)
    entries = pattern[1:] if open_ended else pattern or (1,)
    sizes = shape or (1,)  # as in TensorFlow, a scalar and a vector of one pass for each other
    spare = len(sizes) - len(entries)
    if spare < 0 or (spare and not open_ended):
        wanted = f"{len(entries)} or more" if open_ended else len(pattern)
        raise ShapeError(f"{which} must have rank {wanted}.")
    return zip(range(spare, len(sizes)), sizes[spare:], entries)


def _shapes_rule(
    *tensors: Value, patterns: tuple[Pattern, ...], sizes: Shape, message: str
) -> list[Value]:
    named: dict[str, tuple[Size, str]] = {}
    for position, (x, pattern) in enumerate(zip(tensors, patterns)):
        if x.shape is None:
            continue
        which = f"tensor {position}, of shape {show(x.shape)},"
        for axis, size, entry in _aligned(x.shape, pattern, message + which):
            wanted, why = entry, ""
            if isinstance(entry, str):
                if entry not in named or (is_known(size) and not is_known(named[entry][0])):
                    since = f", since {entry} is that at axis {axis} of tensor {position}"
                    named[entry] = size, since
                wanted, why = named[entry]
            elif isinstance(entry, tuple):
                wanted = sizes and sizes[entry[0]]
            if wanted is not None and rules.differ(size, wanted):
                raise ShapeError(f"{message}{which} must have size {wanted} at axis {axis}{why}.")
    return []


_SHAPES = Op("assert_shapes", {"*shapes": SHAPE_OF}, _shapes_rule, indices=("sizes",), effect=True)


def _entry(entry: object, sizes: list[Any]) -> Any:
    if converts_to_tensor(entry):
        sizes.append(entry)
        return (len(sizes) - 1,)
    entry = entry.value if isinstance(entry, Dimension) else entry
    if isinstance(entry, str):
        return {"*": ..., ".": None}.get(entry, int(entry) if entry.isdecimal() else entry)
    if entry is None or entry is ...:
        return entry
    return int(entry) if hasattr(entry, "__int__") else repr(entry)


def _pattern(shape: object, sizes: list[Any]) -> Pattern:
    if not isinstance(shape, Iterable):
        raise ArgumentError(
            f"assert_shapes: a shape is {brief(shape)}, but must be a sequence such as ('N', 3)."
        )
    pattern = tuple(_entry(entry, sizes) for entry in shape)
    if ... in pattern[1:]:
        raise ArgumentError(
            f"assert_shapes: a shape is {brief(shape)}, but ... or '*' may only come first."
        )
    return pattern


@dispatchable
def assert_shapes(
    shapes: Any,
    data: Any = None,
    summarize: object = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Raise unless each (tensor, shape) pair fits, with every name standing for one size.

    In a shape, None or "." is any size, and a first ... or "*" any leading axes.

    >>> tf.debugging.assert_shapes([(tf.ones([5, 3]), ("N", 3)), (tf.ones([5]), ("N",))])
    """
    listed = shapes.items() if isinstance(shapes, dict) else shapes
    pairs = list(listed) if isinstance(listed, Iterable) else [listed]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise must_be("assert_shapes", "shapes", shapes, "a list of (tensor, shape) pairs")
    pairs = [(x, shape) for x, shape in pairs if shape is not None]
    sizes: list[Any] = []
    patterns = tuple(_pattern(shape, sizes) for _, shape in pairs)
    tensors = [as_tensor(x, op="assert_shapes", argument="shapes") for x, _ in pairs]
    text = "".join(map(preface, [message, *(() if data is None else data)]))
    _SHAPES(*tensors, patterns=patterns, sizes=sizes, message=text)
    return hooks.last_operation()


@dispatchable
def assert_rank_in(
    x: Operand, ranks: Operand, message: object = None, name: str | None = None
) -> Any:
    """Raise unless `x` has one of these ranks.

    >>> tf.debugging.assert_rank_in([1, 2], [0, 1])
    """
    _RANK(x, rank=ranks, wanted="in", message=preface(message))
    return hooks.last_operation()


@dispatchable
def assert_scalar(tensor: Operand, message: object = None, name: str | None = None) -> None:
    """Raise unless `tensor` has rank 0.

    >>> tf.debugging.assert_scalar(7)
    """
    _RANK(tensor, rank=0, wanted="is", message=preface(message))


@dispatchable
def assert_type(
    tensor: Operand, tf_type: object, message: object = None, name: str | None = None
) -> None:
    """Raise TypeError unless `tensor` has this dtype.

    >>> tf.debugging.assert_type([1, 2], tf.int32)
    """
    found, wanted = dtype_of(tensor, "assert_type"), as_dtype(tf_type)
    if found is not wanted:
        raise ArgumentError(
            f"assert_type: {preface(message)}`tensor` is {found.name}, but must be {wanted.name}."
        )


@dispatchable
def assert_integer(x: Operand, message: object = None, name: str | None = None) -> None:
    """Raise TypeError unless `x` has an integer dtype.

    >>> tf.debugging.assert_integer([1, 2])
    """
    if not (found := dtype_of(x, "assert_integer")).is_integer:
        raise ArgumentError(
            f"assert_integer: {preface(message)}`x` is {found.name}, but must hold integers."
        )
