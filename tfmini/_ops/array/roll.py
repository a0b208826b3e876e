"""roll and reverse_sequence: orders of the elements that run-time values decide."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import fault_in
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.scatter import as_positions, clamped


def _roll_rule(x: Value, shift: Value, *, axis: Shape, back: bool) -> Shape:
    rules.at_least(x.shape, 1, "input")
    if x.shape is not None:
        for each in filter(is_known, axis or ()):
            rules.axis_in(each, x.shape)
    given = shift.shape and rules.with_rank(shift.shape, 1, "shift")
    if given is not None and axis is not None and not rules.compatible(given or (1,), (len(axis),)):
        raise ShapeError(
            f"`shift` has shape {show(given)}, but must hold one number for each of `axis` "
            f"{list(axis)}."
        )
    return x.shape


def _roll_kernel(
    xp: Namespace, x: Array, shift: Array, *, axis: tuple[int, ...], back: bool
) -> Array:
    for each, amount in zip(axis, as_positions(shift).ravel()):
        x = xp.roll(x, amount % x.shape[each] * (-1 if back else 1), each)
    return x


def _roll_elements(xp: Namespace, x: Array, shift: Array, **attrs: Any) -> Array:
    known = x.size and all(map(is_known, shift.flat))
    return _roll_kernel(np, x, shift, **attrs) if known else None


_ROLL: Op = Op(
    "roll",
    {"input": ANY, "shift": INDEX},
    _roll_rule,
    _roll_kernel,
    indices=("axis",),
    gradients=[lambda g, _, x, shift, *, axis, back: _ROLL(g, shift, axis=axis, back=not back)],
    elements=_roll_elements,
)


@dispatchable
def roll(input: Operand, shift: Operand, axis: Operand, name: str | None = None) -> Tensor:
    """Move the elements along some axes. Those that pass the end come back at the start.

    >>> tf.roll([1, 2, 3, 4], shift=1, axis=0).numpy().tolist()
    [4, 1, 2, 3]
    """
    shift = shift if shift.__class__ is int else as_indices(shift, "roll", "shift")
    return _ROLL(input, shift, axis=axis, back=False)


def _reverse_sequence_rule(x: Value, lengths: Value, *, seq_axis: int, batch_axis: int) -> Shape:
    (count,) = rules.with_rank(lengths.shape, 1, "seq_lengths")
    if x.shape is None:
        return None
    batch = rules.axis_in(batch_axis, x.shape, "batch_axis")
    if rules.axis_in(seq_axis, x.shape, "seq_axis") == batch:
        raise ShapeError(f"`seq_axis` and `batch_axis` are both axis {batch}, but must differ.")
    what = f"the length of `seq_lengths` and axis {batch} of shape {show(x.shape)}"
    return rules.replaced(x.shape, batch, rules.merge_size(count, x.shape[batch], what))


def _reverse_sequence_kernel(
    xp: Namespace, x: Array, lengths: Array, *, seq_axis: int, batch_axis: int
) -> Array:
    x = xp.moveaxis(x, (batch_axis, seq_axis), (0, 1))
    rows, steps = xp.ix_(*map(xp.arange, x.shape[:2]))
    lengths = xp.clip(as_positions(lengths), 0, x.shape[1])[:, None]
    sources = clamped(xp, xp.where(steps < lengths, lengths - 1 - steps, steps), x.shape[1])
    x = x[clamped(xp, rows, x.shape[0]), sources]
    return xp.moveaxis(x, (0, 1), (batch_axis, seq_axis))


def _find_bad_length(xp: Namespace, x: Value, lengths: Array, *, seq_axis: int, **_: int) -> Fault:
    size = x.known_shape[seq_axis]
    why = f"must be from 0 to {size}, the size of axis {seq_axis} of shape {show(x.shape)}."
    return fault_in((lengths < 0) | (lengths.astype(np.int64) > size), "seq_lengths", lengths, why)


_REVERSE_SEQUENCE: Op = Op(
    "reverse_sequence",
    {"input": ANY, "seq_lengths": INDEX},
    _reverse_sequence_rule,
    _reverse_sequence_kernel,
    gradients=[lambda g, _, x, lengths, **axes: _REVERSE_SEQUENCE(g, lengths, **axes)],
    check=Check((1,), _find_bad_length),
)


@dispatchable
def reverse_sequence(
    input: Operand,
    seq_lengths: Operand,
    seq_axis: object = None,
    batch_axis: object = None,
    name: str | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of each sequence i, and leave its padding alone.

    >>> tf.reverse_sequence([[1, 2, 0], [3, 4, 5]], [2, 3], seq_axis=1).numpy().tolist()
    [[2, 1, 0], [5, 4, 3]]
    """
    if seq_axis is None:
        raise ArgumentError("reverse_sequence: `seq_axis` is None. Name the axis to reverse.")
    op, batch_axis = _REVERSE_SEQUENCE.name, 0 if batch_axis is None else batch_axis
    seq, batch = static_int(seq_axis, op, "seq_axis"), static_int(batch_axis, op, "batch_axis")
    lengths = as_indices(seq_lengths, op, "seq_lengths")
    return _REVERSE_SEQUENCE(input, lengths, seq_axis=seq, batch_axis=batch)
