"""The NumPy engine: strings, callbacks, arithmetic on shapes, pipelines and first calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from tfmini._core.dtypes import DType
from tfmini._core.errors import ResourceExhaustedError
from tfmini._core.op import Attrs, Op
from tfmini._core.packed import Packed
from tfmini._core.values import Buffer, Concrete
from tfmini._engine import costs, denormals
from tfmini._engine.costs import Tally
from tfmini._engine.program import Frame, Program


def _stored_array(value: Concrete) -> np.ndarray:
    array = value.buffer.host
    return value.numpy().reshape(value.key.stored) if array is None else array


def _packed(buffer: Buffer) -> Packed:
    """It stays with the buffer, for the next op."""
    if buffer.array.__class__ is not Packed:
        buffer.array = Packed.of(buffer.array)
    return buffer.array


@denormals.flushed
@np.errstate(all="ignore")
def run(program: Program, values: Sequence[Any], tally: Tally | None = None) -> list[Any]:
    if tally:
        tally.add(program.cost + costs.of_transfers(values))
    try:
        arrays = [
            _packed(values[i].buffer) if i in program.packed else _stored_array(values[i])
            for i in program.inputs
        ]
        frame = program.run(np, arrays, None, tally)
    except MemoryError as error:
        raise ResourceExhaustedError(f"Out of memory. {error} Work in smaller batches.") from None
    made = [Buffer(a, None, None if a.__class__ is Packed else a) for a in program.arrays_in(frame)]
    return program.assemble(values, made)


@denormals.flushed
@np.errstate(all="ignore")
def run_kernel(
    op: Op, attrs: Attrs, dtype: DType, cost: float, values: Sequence[Concrete], tally: Tally
) -> list[Concrete]:
    tally.add(cost + costs.of_transfers(values))
    try:
        found = cast(Any, op.kernel)(np, *[value.numpy() for value in values], **attrs)
    except MemoryError as error:
        raise ResourceExhaustedError(f"{op.name}: out of memory. {error}") from None
    return [Concrete.of(np.asarray(found, dtype.numpy), dtype)]


@denormals.flushed
def run_early_checks(program: Program, values: Sequence[Any]) -> None:
    frame = Frame(np, len(values))
    for register in program.checked_early:
        frame.registers[register] = _stored_array(values[register])
    for step in program.early_checks:
        step(frame)
