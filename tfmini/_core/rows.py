"""How an op treats the rows along its operands' axes, which tells whether they may be padded.

Padding may hold anything. Along every axis that `Rows` does not name, a row of the result must
follow from the same row of the operands alone.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

from tfmini._core.sizes import Size, Sizes
from tfmini._core.values import Value

Axes: TypeAlias = Sequence[Collection[int]]  # some for each operand, as far as the list goes


class Rows(NamedTuple):
    whole: Axes = ()  # these cannot be padded
    combined: Axes = ()  # along these, rows of `neutral` count for nothing
    neutral: float = 0  # an infinity stands for the end of the dtype's range
    averaged: Collection[int] = ()  # it divides by these sizes of its last operand
    indexed: int | None = None  # the axis of the first operand where the last is a position
    mirrored: Collection[int] = ()  # it reverses these
    ordered: Collection[Size] = ()  # along axes of these sizes, places count, from the front
    flat: bool = False  # an element depends on its place in the flattened result alone
    sized: bool = False  # its index operands may be padded sizes, as they only size the result
    measured: bool = False  # it computes with the sizes of the operands that give only a shape
    cuts: bool = False  # its first result is the splits that give each row a run of the others


Rule: TypeAlias = Callable[..., Rows]


def always(rows: Rows) -> Rule:
    return lambda *_, **__: rows


apart, sized, measured = map(always, [Rows(), Rows(sized=True), Rows(measured=True)])
flat, cutting = always(Rows(flat=True, sized=True)), always(Rows(cuts=True))


def sizes_of(value: Value) -> Sizes:
    """Where rows are asked about, every rank is known."""
    return value.shape or ()


def every_axis(*values: Value) -> list[range]:
    return [range(len(sizes_of(value))) for value in values]


def along_axis(neutral: float | None = None) -> Rule:
    """The rule of an op that mixes the rows along `axis`, to which `neutral` ones add nothing."""

    def rule(*values: Value, axis: int | tuple[int, ...], **_: object) -> Rows:
        axes = [(axis,) if isinstance(axis, int) else axis] * len(values)
        return Rows(whole=axes) if neutral is None else Rows(combined=axes, neutral=neutral)

    return rule


def summing(*values: Value, **_: object) -> Rows:
    """The rule of an op that may add up along any axis."""
    return Rows(combined=every_axis(*values))


def first_apart(*values: Value, **_: object) -> Rows:
    """The rule of an op on a batch."""
    return Rows(whole=[axes[1:] for axes in every_axis(*values)])


def first_only(first: Value, *others: Value, **_: object) -> Rows:
    """The rule of an op on each element of its first operand, which takes the others whole."""
    return Rows(whole=[(), *every_axis(*others)])
