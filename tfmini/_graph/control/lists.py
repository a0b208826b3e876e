"""Sequences of tensors inside a graph: the histories of loops, and what a TensorArray holds.

Where all elements have one shape, a sequence is their stack, on the device. Otherwise it is a
variant vector on the host, of Boxes and of 0 for an element that is missing, or whose gradient is.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini._core import dtypes, limits
from tfmini._core.context import init_scope
from tfmini._core.dtypes import EACH, DType
from tfmini._core.errors import InvalidArgumentError, OutOfRangeError
from tfmini._core.op import Attrs, Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, unknown
from tfmini._core.state import LOCK
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Value
from tfmini._engine.program import Builder, CannotCompile, Slot
from tfmini._graph.plan.needs import Need
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.create import zeros
from tfmini._ops.array.dynamic_slices import PASTE, ROW, Patch
from tfmini._ops.array.join import concat, stack, unstack

# The element shape of a stack whose true one is not known until its first write.
UNALLOCATED = (0, 1, 0, 1, 0)


def is_unallocated(shape: Shape) -> bool:
    return shape is not None and shape[1:] == UNALLOCATED


class Box:
    """One element. Boxes add up, so gradients of sequences do."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __add__(self, other: Any) -> Box:
        return Box((Tensor(self.value) + Tensor(other.value))._value) if other else self

    __radd__ = __add__


def boxed(values: Sequence[Value | None]) -> Concrete:
    return _vector([Box(value) if value else 0 for value in values])


def _vector(boxes: object) -> Concrete:
    return Concrete.of(np.array(boxes, object), dtypes.variant)


def _sequence_op(
    name: str,
    rule: Callable[..., Value],
    on_host: Callable[..., object],
    gradients: Sequence[Any],
    on_stack: Callable[..., Slot] | None = None,
) -> Op:
    """An op that the host runs on values, as boxes stay on their device, unless it gets a stack."""

    def run(values: list[Any], attrs: Attrs) -> Any:
        with init_scope():
            return on_host(*values, **attrs)

    class Planned:
        def __init__(self, operands: Any, attrs: Attrs, wanted: list[int], _: bool) -> None:
            self.attrs, self.reads, self.writes = attrs, {}, {}  # type: ignore[var-annotated]
            self.on_host = on_stack is None or operands[0].dtype is dtypes.variant
            self.needs: list[int] = [Need.DATA] * len(operands)
            may_be_history = not self.on_host or operands[0].shape is None
            if name == "element" and may_be_history and wanted == [Need.SHAPE]:
                self.needs[0] = Need.SHAPE
            if name == "clear":
                self.needs[2] = Need.SHAPE  # so that a loop need not keep every version of a list

        def emit(self, builder: Builder, operands: list[Slot]) -> list[Slot]:
            if on_stack is None or operands[0].dtype is dtypes.variant:
                raise CannotCompile("it reads the history of a loop that the host drove")
            return [on_stack(builder, *operands, **self.attrs)]

        def drive(self, values: list[Any]) -> list[Any]:
            return [run(values, self.attrs)]

    return Op(name, {"*operands": EACH}, rule, gradients=gradients, control=Planned, run=run)


def outside(position: object, size: int) -> str:
    return (
        f"index {position} is out of range for size {size}. To let it grow, make it with "
        "dynamic_size=True."
    )


class _OutsideError(InvalidArgumentError, OutOfRangeError):
    """TensorFlow raises the first of these in a function, and the second eagerly."""


def checked_position(position: int, size: int, grow: bool, eagerly: bool = False) -> int:
    if position < 0 or (position >= size and not grow):
        kind = _OutsideError if eagerly else InvalidArgumentError
        raise kind(f"TensorArray: {outside(position, size)}")
    return position


def _element(sequence: Concrete, index: Concrete, *, dtype: DType, shape: TensorShape) -> Any:
    if sequence.dtype is not dtypes.variant:
        return ROW(Tensor(sequence), Tensor(index), axis=0)._value
    box = sequence.numpy()[checked_position(int(index.numpy()), sequence.shape[0], False)]
    if not box and shape.rank is not None and not shape.is_fully_defined():
        raise InvalidArgumentError(
            f"TensorArray: element {index.numpy()} was never written, and its shape {shape} is too "
            "vague to make zeros of. Write it first, or give `element_shape`."
        )
    if box:
        return box.value.alias()
    return _vector(0) if dtype is dtypes.variant else zeros(shape or (), dtype)._value


def _element_of_stack(builder: Builder, sequence: Slot, index: Slot, **_: object) -> Slot:
    result = Slot(sequence.dtype, sequence.shape[1:])
    if sequence.register is None and sequence.known is None:
        return result
    return builder.emit(ROW, [sequence, index], {"axis": 0}, [result])[0]


ELEMENT: Op = _sequence_op(
    "element",
    lambda sequence, index, *, dtype, shape: Value(dtype, shape._symbolic()),
    _element,
    [lambda g, _, sequence, index, **__: Patch(lambda d: PUT(d, index, g, how="add"))],
    _element_of_stack,
)


def gradient_at(sequence: Tensor, index: Tensor, like: Tensor) -> Tensor:
    """One element of a sequence's gradient."""
    return broadcast_like(ELEMENT(sequence, index, dtype=like.dtype, shape=TensorShape(None)), like)


def _put(sequence: Concrete, index: Concrete, value: Concrete, *, how: str) -> Concrete:
    """`how` is "add", "set", or "grow", which also sets."""
    if sequence.dtype is not dtypes.variant:
        return PASTE(Tensor(sequence), Tensor(value)[None], Tensor(index), axis=0, add=True)._value
    position = checked_position(int(index.numpy()), sequence.shape[0], how == "grow")
    if position == sequence.shape[0]:
        return Concrete.of(_appended(sequence.numpy(), Box(value)), dtypes.variant)
    boxes = _resized(sequence.numpy(), max(sequence.shape[0], position + 1))
    boxes[position] = Box(value) + (boxes[position] if how == "add" else 0)
    return Concrete.of(boxes, dtypes.variant)


def _resized(boxes: np.ndarray, size: int) -> np.ndarray:
    """A copy, cut short or padded with missing elements."""
    limits.check_memory(Value(dtypes.variant, (size,)), "TensorArray")
    return np.concatenate([boxes[:size], np.zeros(max(0, size - len(boxes)), object)])


def _appended(boxes: np.ndarray, box: Box) -> np.ndarray:
    """In constant time: the versions of a growing list are the beginnings of one longer array."""
    room: Any = boxes.base
    size = len(boxes)
    with LOCK:
        shared = size and room is not None and room.size > size and room[size - 1] is boxes[-1]
        if not shared or room[size] is not None:
            room = np.concatenate([boxes, np.full(size + 1, None)])
        room[size] = box
    return room[: size + 1]


def _add_to_stack(builder: Builder, sequence: Slot, index: Slot, value: Slot, **_: object) -> Slot:
    operands = [sequence, value.viewed((1, *value.shape)), index]
    return builder.emit(PASTE, operands, {"axis": 0, "add": True}, [sequence])[0]


PUT: Op = _sequence_op(
    "put",
    lambda x, index, value, *, how: Value(x.dtype, (unknown(),) if how == "grow" else x.shape),
    _put,
    [
        lambda g, _, x, index, value, *, how: g if how == "add" else _CLEAR(g, index, x),
        None,
        lambda g, _, x, index, value, *, how: gradient_at(g, index, value),
    ],
    _add_to_stack,
)


def _clear(sequence: Concrete, index: Concrete, like: Concrete) -> Concrete:
    """Without one element, and as long as `like`."""
    boxes, skipped = sequence.numpy(), int(index.numpy())
    size = like.shape[0]
    if size <= min(skipped, len(boxes)):  # it was appended
        return Concrete.of(boxes[:size], dtypes.variant)
    boxes = _resized(boxes, size)
    boxes[skipped : skipped + 1] = 0
    return Concrete.of(boxes, dtypes.variant)


_CLEAR: Op = _sequence_op(
    "clear",
    lambda x, index, like: Value(x.dtype, like.shape),
    _clear,
    [lambda g, _, x, index, like: _CLEAR(g, index, x)],
)


def _join(sequence: Concrete, like: Concrete, *, new_axis: bool, dtype: DType, **_: object) -> Any:
    """Stack or concatenate. Missing elements are zeros, shaped like the others or after `like`."""
    boxes = sequence.numpy()
    if like.dtype is dtypes.variant:
        shapes = [box.value.shape if box else None for box in like.numpy()]
    else:
        shapes = [next((box.value.shape for box in boxes if box), like.shape[1:])] * len(boxes)
    pairs = [(box, shape) for box, shape in zip(boxes, shapes) if shape is not None]
    parts = [Tensor(box.value) if box else zeros(shape, dtype) for box, shape in pairs]
    if not parts:
        return zeros((0, *like.shape[1:]), dtype)._value
    return (stack(parts) if new_axis else concat(parts, 0))._eager.alias()


def _parts(x: Concrete, like: Concrete, *, new_axis: bool) -> Concrete:
    """Unstack, or cut to the lengths of the elements of `like`."""
    if new_axis:
        return boxed([row._value for row in unstack(Tensor(x))])
    lengths = [box.value.shape[0] if box else 0 for box in like.numpy()]
    ends = itertools.accumulate(lengths)
    return boxed([Tensor(x)[end - length : end]._value for length, end in zip(lengths, ends)])


JOIN: Op = _sequence_op(
    "join",
    lambda x, like, *, new_axis, dtype, shape: Value(dtype, shape._symbolic()),
    _join,
    [lambda g, _, x, like, *, new_axis, **__: PARTS(g, x, new_axis=new_axis)],
)
PARTS: Op = _sequence_op(
    "parts",
    lambda x, like, *, new_axis: Value(dtypes.variant, (unknown(),)),
    _parts,
    [
        lambda g, _, x, like, *, new_axis: JOIN(
            g, x if new_axis else like, new_axis=new_axis, dtype=x.dtype, shape=x.shape
        )
    ],
)
