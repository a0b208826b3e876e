"""Running a plan op by op on bare NumPy arrays.

A plan builds a program for each set of shapes, which costs more than it saves when elements are
small and their shapes keep changing. Here only each rule's verdict is remembered.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import limits
from tfmini._core.dtypes import SHAPE_OF
from tfmini._core.errors import OpError, ResourceExhaustedError, ShapeError
from tfmini._core.op import as_list
from tfmini._core.sizes import all_known
from tfmini._core.values import Value
from tfmini._data.elements import Row
from tfmini._engine import checks
from tfmini._engine.choice import keep
from tfmini._engine.settings import settings
from tfmini._graph.graph import Node
from tfmini._graph.plan import Plan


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


def _step(node: Node) -> Callable[[Row], Row]:
    """A function from a node's operands, and then its index operands, to its results."""
    op, count, kernel = node.op, len(node.operands), node.op.kernel
    dtypes, stored = [v.dtype for v in node.operands], [v.dtype.numpy for v in node.results]
    unread = [i for i in range(count) if op.operand(i)[1] is SHAPE_OF]
    check = op.check if op.check and (not op.check.only or dtypes[0] in op.check.only) else None
    verdicts: dict[Any, Any] = {}

    def judge(arrays: Row) -> tuple[list[Value], dict[str, Any], list[Any], Row | None]:
        """The operands' types, the attributes, the results' shapes, and the results if empty."""
        attrs = dict(node.attrs)
        for name, index in zip(node.indices, arrays[count:]):
            if index.ndim > 1:
                raise ShapeError(
                    f"{op.name}: `{name}` must be a scalar or a vector, not of shape {index.shape}."
                )
            attrs[name] = tuple(index.ravel().tolist())
        values = [Value(dtype, array.shape) for dtype, array in zip(dtypes, arrays)]
        results = as_list(op.infer(values, attrs, dtypes_checked=True))
        shapes, sized = [r.shape for r in results], [r for r in results if all_known(r.shape)]
        if kernel is None or op.effect:
            return values, attrs, shapes, None
        for result in sized:
            limits.check_memory(result)
        if len(sized) == len(results) and not any(map(math.prod, shapes)):
            return values, attrs, shapes, list(map(np.zeros, shapes, stored))
        return values, attrs, shapes, None

    def step(arrays: Row) -> Row:
        key = tuple([array.shape for array in arrays])
        if node.indices:
            key += tuple([index.tobytes() for index in arrays[count:]])
        try:
            values, attrs, shapes, empty = verdicts.get(key) or keep(verdicts, key, judge(arrays))
        except OpError as error:
            raise error._reworded(after=str(node.source or "")) from None
        operands: list[Any] = arrays[:count]
        if check and settings.checks:
            read = [a if i in check.reads else values[i] for i, a in enumerate(operands)]
            checks.raise_if(check.find(np, *read, **attrs), op.name, node.source)
        if kernel is None:
            return [*map(np.ndarray.reshape, operands, shapes)]
        if empty is not None:
            return empty
        for position in unread:
            operands[position] = values[position]
        try:
            results = kernel(np, *operands, **attrs)
        except OpError as error:
            raise error._reworded(after=str(node.source or "")) from error.__cause__
        except MemoryError as error:
            raise ResourceExhaustedError(f"{op.name}: out of memory. {error}") from None
        if len(stored) == 1 and results.__class__ is not list:
            return [np.asarray(results, stored[0])]
        return [*map(np.asarray, results or (), stored)]

    return step
