"""Eager execution: each call of an op is a program of that one op."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tfmini._core import interop, limits
from tfmini._core.context import context, setting
from tfmini._core.devices import JAX_DEVICE, PRECISION, current_device
from tfmini._core.dtypes import SHAPE_OF
from tfmini._core.op import Attrs, Op, as_list
from tfmini._core.state import ASSIGN, LOCK, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Origin, Value, ValueKey, is_small, key_of
from tfmini._engine import costs, host
from tfmini._engine.choice import WIDE, Launch, Programs
from tfmini._engine.program import Builder, Program, is_size_like
from tfmini._engine.settings import log_placement, settings
from tfmini._engine.xla import DONATED_FROM


def runner(
    op: Op, cell: weakref.ref[Cell] | None = None, always_compile: bool = False
) -> Callable[..., Any]:
    """The eager `run` of an op. With `cell`, the first operand is its value, and may be donated."""
    programs = Programs(op.name, always_compile or op.runs_on == "xla")
    several, costly = False, op.costly
    extras = cell, op.check, op.effect, op.conforms, op.in_doubt, op.quick_on_numpy
    is_plain = op.runs_on == "any" and not any(extras) and SHAPE_OF not in op.operands.values()

    def inferred(attrs: Attrs, values: Sequence[Concrete]) -> list[Value]:
        nonlocal several
        for name in op.indices:
            if attrs[name].__class__ is Tensor:
                raise attrs[name]._value.leaked()
        results = op.infer(values, attrs)
        several = results.__class__ is list
        return as_list(results)

    def build(attrs: Attrs, values: Sequence[Concrete]) -> Program | Launch:
        results = inferred(attrs, values)
        if op.kernel is None and op.check is None and not several and context.device is None:
            return _view(values[0].key._replace(shape=results[0].known_shape))
        read = [op.operand(position)[1] is not SHAPE_OF for position in range(len(values))]
        builder = Builder(
            [v if is_read else Value(v.dtype, v.shape) for v, is_read in zip(values, read)]
        )
        slots = builder.emit(op, builder.arguments, attrs, results)
        on_sizes = _is_arithmetic_on_sizes(op, list(itertools.compress(values, read)), slots)
        origin = Origin.SIZES if on_sizes else Origin.DATA
        program = Program(builder, slots, origin, [(0, cell, slots[0])] if cell else ())
        program.width = len(values) + len(slots)
        if op.quick_on_numpy and current_device().type == "CPU":
            program.is_quick_on_numpy = op.quick_on_numpy(*values, **attrs)
        return program

    def choose(key: Hashable, values: Sequence[Concrete], attrs: Attrs) -> Launch:
        """A kernel that needs nothing around it gets no program until compiling it pays."""
        building = functools.partial(build, attrs)
        if is_plain and op.kernel and _are_data(values) and not programs.compiles_at_once(1):
            result = inferred(attrs, values)[0]
            if not (several or result.dtype.is_on_host) and 0 < costs.count(result) <= 2**24:
                cost = costs.of_step(op, values, [result])
                on_numpy = functools.partial(host.run_kernel, op, attrs, result.dtype, cost)
                return programs.defer(key, building, on_numpy, 1)
        return programs.choose(key, building, values)

    def run(values: Sequence[Concrete], attrs: Attrs) -> Any:
        key: Any
        scope = context.device or JAX_DEVICE.value
        if costly:  # no other op has a product in it
            scope = scope, PRECISION.value
        if len(values) == 1:
            key = (scope, values[0].key, *attrs.items())
        elif len(values) == 2 and not attrs:
            key = (scope, values[0].key, values[1].key)
        else:
            key = (scope, *attrs.items(), *map(key_of, values))
        launch = programs.thread.chosen.get(key)
        if launch is None:
            if settings.logs_placement:
                log_placement([op.name])
            launch = choose(key, values, attrs)
        return launch(values) if several else launch(values)[0]

    return run


def _are_data(values: Sequence[Concrete]) -> bool:
    is_data = [v.key.origin is Origin.DATA and not v.dtype.is_on_host for v in values]
    return context.device is None and len(values) < WIDE and all(is_data)


def _view(key: ValueKey) -> Launch:
    return lambda values: [Concrete(key, values[0].buffer)]


def _is_arithmetic_on_sizes(op: Op, operands: Sequence[Any], results: Sequence[Any]) -> bool:
    origins = [operand.key.origin for operand in operands]
    if Origin.SIZES not in origins or Origin.JAX_TRACER in origins or op.runs_on == "xla":
        return False
    return all(map(is_size_like, operands)) and all(is_small(result.shape) for result in results)


def update(cell: Cell, op: Op, *operands: object, **attrs: object) -> None:
    """Atomically replace a cell's value by `op(value, *operands)`, in place where that pays."""
    if cell.device not in (None, context.device):  # beside the variable, so that it stays put
        with setting(device=cell.device):
            return update(cell, op, *operands, **attrs)
    if context.graph is not None:
        cell.assign(op(cell.read(), *operands, **attrs))
        return
    interop.refuse_update(cell.name)
    rest = op.convert((Tensor(cell), *operands), attrs)[1:]
    with LOCK:
        run = op.run
        if context.undo is None and limits.byte_count(cell.value) >= DONATED_FROM:
            ASSIGN.infer([op.infer([cell.value, *rest], attrs)], {"variables": (cell,)})  # type: ignore[list-item]
            run = cell.updaters.get(op) or cell.updaters.setdefault(
                op, runner(op, weakref.ref(cell))
            )
        new = run([cell.value, *rest], attrs)
        if new.shape != cell.shape:
            ASSIGN.infer([new], {"variables": (cell,)})
        cell.store(new)
