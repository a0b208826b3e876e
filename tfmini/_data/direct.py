"""Running a plan op by op on bare NumPy arrays.

A plan builds a program for each set of shapes, which costs more than it saves when elements are
small and their shapes keep changing. Here only each rule's verdict is remembered.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import limits
from tfmini._core.dtypes import SHAPE_OF
from tfmini._core.errors import OpError, ResourceExhaustedError, ShapeError
from tfmini._core.op import as_list
from tfmini._core.sizes import all_known
from tfmini._core.values import SMALL, Value
from tfmini._data.elements import Row
from tfmini._engine import checks
from tfmini._engine.choice import keep
from tfmini._engine.settings import settings
from tfmini._graph.graph import Node
from tfmini._graph.plan import Plan

_shape = operator.attrgetter("shape")


def runner(plan: Plan) -> Callable[[Row], Row] | None:
    """A function from the plan's inputs to its outputs, unless it has state or control flow."""
    nodes = [task.node for task in plan.tasks]
    special = any(n.op.control or n.recalled is not None or n.op.runs_on == "xla" for n in nodes)
    if special or plan.reads or plan.writes:
        return None
    used = [value for task in plan.tasks for value in task.inputs] + list(plan.outputs)
    made = [value for node in nodes for value in node.results]
    others = {*plan.inputs, *made}
    fixed: list[Any] = [value for value in dict.fromkeys(used) if value not in others]
    constants = [value.constant.numpy() for value in fixed]
    place = {value: i for i, value in enumerate([*plan.inputs, *fixed, *made])}
    steps = [(_step(task.node), [place[value] for value in task.inputs]) for task in plan.tasks]
    outputs = [place[value] for value in plan.outputs]

    @np.errstate(all="ignore")
    def run(row: Row) -> Row:
        arrays = row + constants
        for step, places in steps:
            arrays += step([*map(arrays.__getitem__, places)])
        return [*map(arrays.__getitem__, outputs)]

    return run


class _Verdict(NamedTuple):
    """What a node's rule made of one set of shapes and index values."""

    values: list[Value]  # the operands' dtypes and shapes
    attrs: dict[str, Any]
    shapes: list[Any]  # of the results
    results: Row  # filled once they are known not to depend on data


def _judge(node: Node, arrays: Row) -> _Verdict:
    op, attrs = node.op, dict(node.attrs)
    for name, index in zip(node.indices, arrays[len(node.operands) :]):
        if index.ndim > 1:
            raise ShapeError(
                f"{op.name}: `{name}` must be a scalar or a vector, but has shape {index.shape}."
            )
        attrs[name] = tuple(index.ravel().tolist())
    values = [Value(operand.dtype, array.shape) for operand, array in zip(node.operands, arrays)]
    results = as_list(op.infer(values, attrs, dtypes_checked=True))
    verdict = _Verdict(values, attrs, [result.shape for result in results], [])
    if op.kernel is not None and not op.effect and all(map(all_known, verdict.shapes)):
        for result in results:
            limits.check_memory(result)
        if not any(map(math.prod, verdict.shapes)):  # kernels are not called for these
            verdict.results.extend(np.zeros(each.shape, each.dtype.numpy) for each in results)
    return verdict


def _step(node: Node) -> Callable[[Row], Row]:
    """A function from a node's operands, and then its index operands, to its results."""
    op, count, kernel, indexed = node.op, len(node.operands), node.op.kernel, bool(node.indices)
    stored = [result.dtype.numpy for result in node.results]
    unread = [i for i in range(count) if op.operand(i)[1] is SHAPE_OF]
    read = [operand for i, operand in enumerate(node.operands) if i not in unread]
    fixed = not op.effect and op.runs_on != "host" and all(v.constant is not None for v in read)
    check = op.check
    if check and check.only and node.operands[0].dtype not in check.only:
        check = None
    verdicts: dict[Any, _Verdict] = {}

    def step(arrays: Row) -> Row:
        key = tuple(map(_shape, arrays))
        if indexed:
            key += tuple(map(np.ndarray.tobytes, arrays[count:]))
        try:
            verdict = verdicts.get(key) or keep(verdicts, key, _judge(node, arrays))
        except OpError as error:
            raise error._reworded(after=str(node.source or "")) from None
        values, attrs, shapes, known = verdict
        operands: list[Any] = arrays[:count] if indexed else arrays
        if check and settings.checks:
            seen = [a if i in check.reads else values[i] for i, a in enumerate(operands)]
            checks.raise_if(check.find(np, *seen, **attrs), op.name, node.source)
        if known:
            return known
        if kernel is None:
            return [*map(np.ndarray.reshape, operands, shapes)]
        for position in unread:
            operands[position] = values[position]
        try:
            found = kernel(np, *operands, **attrs)
        except OpError as error:
            raise error._reworded(after=str(node.source or "")) from error.__cause__
        except MemoryError as error:
            raise ResourceExhaustedError(f"{op.name}: out of memory. {error}") from None
        if found.__class__ is not list and len(stored) == 1:
            results = [np.asarray(found, stored[0])]
        else:
            results = [*map(np.asarray, found or (), stored)]
        if fixed and all(array.size <= SMALL for array in results):
            known[:] = results
        return results

    return step
