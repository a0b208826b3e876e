"""A plan as a pure function of JAX arrays, whose sizes may be JAX's symbols."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from tfmini._core.dtypes import SHAPE_OF
from tfmini._core.errors import ArgumentError, ShapeError, Source
from tfmini._core.interop import Undecided, from_jax
from tfmini._core.op import Array, Attrs, Op, as_list
from tfmini._core.state import Cell
from tfmini._core.values import Value
from tfmini._engine import compiler
from tfmini._engine.program import (
    Builder,
    CannotCompile,
    Frame,
    Slot,
    is_size_like,
    kernel_step,
    needs_host,
)
from tfmini._graph.graph import Node
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan

_NO_CUT = (
    "JAX needs one program, with no string, callback or size that data decides. Mask with "
    "tf.where(mask, x, 0) in place of selecting rows, pad to a fixed size, or leave that part out."
)
_CONSTRAIN = (
    "Give that axis a fixed size, or pass constraints, such as 'time <= 512', to "
    "jax.export.symbolic_shape."
)


def refuse(what: str, why: str, source: Source | None) -> NoReturn:
    raise ArgumentError(f"to_jax: {what} cannot go to JAX, as {why}. {_NO_CUT}{source or ''}")


def check_whole(plan: Plan) -> None:
    """Raise, with the op at fault, if the plan is cut whatever its shapes."""
    if plan.compiles_whole:
        return
    task = next((task for task in plan.tasks if task.on_host), None)
    if task is None:
        step = plan.schedule.steps[-1]
        refuse(step.tasks[0].node.op.name, step.why, step.tasks[0].node.source)
    node: Node = task.node
    for graph in node.graphs:
        check_whole(Plan.of(graph, graph.outputs, False))
    why = "data decides its shape" if node.is_sized_by_data else "it runs on the host"
    if node.graphs:
        why = "its steps decide a size, or a tape records a number of steps that data decides"
    refuse(node.op.name, why, node.source)


def _any_symbolic(sizes: Iterable[object]) -> bool:
    return not all(isinstance(size, int | np.integer) for size in sizes)


def _has_symbols(slot: Slot) -> bool:
    """Whether it is a tensor of sizes, some of which are symbols."""
    return slot.known is not None and slot.known.dtype == object and slot.dtype.is_integer


def _apart() -> contextlib.AbstractContextManager[None]:
    """JAX lowers a symbol's number once for each value of this setting, which no kernel reads.

    Ours are 64-bit, and would otherwise stand in for the 32-bit ones of a scan or of the user.
    """
    return jax.threefry_partitionable(False)


@contextlib.contextmanager
def _deciding(op: Op, source: Source | None = None) -> Iterator[None]:
    try:
        with _apart():
            yield
    except (Undecided, TypeError, AttributeError) as error:
        if not isinstance(error, Undecided) and "_DimExpr" not in str(error):
            raise
        found = str(error).splitlines()[0]
        raise ShapeError(
            f"to_jax: {op.name} must know more of a size. {found} {_CONSTRAIN}{source or ''}"
        ) from None
    except ShapeError as error:
        raise error._reworded(after=f" {_CONSTRAIN}" * ("min(" in str(error))) from None


class _Frame(Frame):
    __slots__ = ()

    def get(self, slot: Slot) -> Array:
        if slot.register is not None or not _has_symbols(slot):
            return super().get(slot)
        with _apart():
            sizes = [jnp.asarray(size).astype(slot.dtype.numpy) for size in slot.known.flat]
        return jnp.stack(sizes).reshape(slot.shape)


class _Builder(Builder):
    """To rules and kernels a symbol is a known size. Tensors of such sizes are still folded."""

    def infer(self, op: Op, operands: Sequence[Slot], attrs: Attrs) -> list[Value]:
        with _deciding(op):
            return super().infer(op, operands, attrs)

    def emit(
        self,
        op: Op,
        operands: Sequence[Slot],
        attrs: Attrs,
        results: Sequence[Value],
        fold: bool = False,
        source: Source | None = None,
    ) -> list[Slot]:
        sizes = [size for each in (*operands, *results) for size in each.shape or ()]
        sizes += [size for name in op.indices for size in attrs[name]]
        if not _any_symbolic(sizes) and not any(map(_has_symbols, operands)):
            slots = super().emit(op, operands, attrs, results, fold, source)
            if self.host_only:
                refuse(op.name, "it runs on the host", source)
            return slots
        if op.kernel is None or (op.conforms and operands[0].shape == results[0].shape):
            return [operand.viewed(result.shape) for operand, result in zip(operands, results)]
        if all(0 in each.known_shape for each in results) and not op.effect:
            slots = [self.fresh(result) for result in results]
            self.block.add(functools.partial(_fill_empty, slots), (), slots)
            return slots
        unread = [op.operand(position)[1] is SHAPE_OF for position in range(len(operands))]
        operands = [Slot(x.dtype, x.shape) if skip else x for x, skip in zip(operands, unread)]
        if all(x.register is None for x in operands) and (
            folded := _folded(op, operands, attrs, results)
        ):
            return folded
        if needs_host(op, operands, results):
            refuse(op.name, "it runs on the host", source)
        slots = [self.fresh(result) for result in results]
        step = kernel_step(op, operands, attrs, slots, source)
        self.block.add(_deciding(op, source)(step), operands, slots)
        return slots


def _fill_empty(slots: Sequence[Slot], frame: Frame) -> None:
    for slot in slots:
        frame.set(slot, jnp.zeros(slot.shape, slot.dtype.numpy))


def _folded(op: Op, operands: Sequence[Slot], attrs: Attrs, results: Sequence[Value]) -> list[Slot]:
    sizes = [size for each in results for size in each.shape or ()]
    if not op.elements or _any_symbolic(sizes) or not all(map(is_size_like, results)):
        return []
    given = [x if x.known is None else x.known.astype(object) for x in operands]
    try:
        found = op.elements(np, *given, **attrs)
    except Undecided:
        return []
    slots = []
    for each, result in zip(() if found is None else as_list(found), results):
        known = np.empty(result.known_shape, object)
        known[...] = np.reshape(np.array(each, object), known.shape)
        if not all(isinstance(n, int | np.integer) or is_symbolic_dim(n) for n in known.flat):
            return []
        if not any(map(is_symbolic_dim, known.flat)):
            known = known.astype(np.int64).astype(result.dtype.numpy)
        slots.append(Slot(result.dtype, result.shape, known=known))
    return slots


def run(
    plan: Plan, arrays: Sequence[Array], state: dict[Cell, Array]
) -> tuple[list[Array], dict[Cell, Array]]:
    """The outputs, and the new value of each cell. Checks of traced values are skipped."""
    with compiler.kernel_rules():
        given = [*arrays, *state.values()]
        builder = _Builder([from_jax(jnp.asarray(array)) for array in given])
        builder.state = dict(zip(state, builder.arguments[len(arrays) :]))
        for slot, array, need in zip(builder.arguments, arrays, plan.needs):
            if need == Need.KNOWN and not isinstance(array, jax.core.Tracer):
                slot.register, slot.known = None, np.asarray(array)
        try:
            outputs = plan.emit(builder, builder.arguments)
        except CannotCompile as cut:
            node = cut.task.node
            why = cut.reason if node.graphs else "a traced value decides one of its sizes"
            refuse(node.op.name, why, node.source)
        frame = _Frame(jnp, builder.size)
        frame.registers[: len(given)] = map(jnp.asarray, given)
        builder.block.close([*outputs, *builder.state.values()]).run(frame)
        return [*map(frame.get, outputs)], {c: frame.get(s) for c, s in builder.state.items()}
