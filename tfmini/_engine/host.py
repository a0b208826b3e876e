"""The NumPy engine: strings, callbacks, arithmetic on shapes, pipelines and first calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini._core.errors import ResourceExhaustedError
from tfmini._core.values import Buffer, Concrete
from tfmini._engine import costs, denormals
from tfmini._engine.costs import Tally
from tfmini._engine.program import Frame, Program


def _stored_array(value: Concrete) -> np.ndarray:
    array = value.buffer.host
    return value.numpy().reshape(value.key.stored) if array is None else array


@denormals.flushed
@np.errstate(all="ignore")
def run(program: Program, values: Sequence[Any], tally: Tally | None = None) -> list[Any]:
    if tally:
        tally.add(program.cost + costs.of_transfers(values))
    try:
        frame = program.run(np, [_stored_array(values[i]) for i in program.inputs], None, tally)
    except MemoryError as error:
        raise ResourceExhaustedError(f"Out of memory. {error} Work in smaller batches.") from None
    return program.assemble(values, [Buffer(a, None, a) for a in program.arrays_in(frame)])


@denormals.flushed
def run_early_checks(program: Program, values: Sequence[Any]) -> None:
    frame = Frame(np, len(values))
    for register in program.checked_early:
        frame.registers[register] = _stored_array(values[register])
    for step in program.early_checks:
        step(frame)
