"""The nodes of a function that NumPy can run for all elements of a block at once, stacked."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Collection, Sequence
from dataclasses import replace

from tfmini._core import rows
from tfmini._core.dtypes import ANY
from tfmini._core.errors import OpError
from tfmini._core.op import Op, as_list
from tfmini._core.sizes import Size, all_known, is_known
from tfmini._core.values import Value
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.plan.needs import Task
from tfmini._io.examples import _PARSE_MANY, _PARSE_ONE
from tfmini._io.raw import _DECODE_RAW
from tfmini._ops.array.reshape import _RESHAPE

_MANY = 8191  # stands for the number of elements: no other size will be taken for it
_RESHAPE_EACH = Op(
    "reshape",
    {"tensor": ANY},
    lambda x, *, shape: _RESHAPE.rule(x, shape=(x.shape[0], *shape)),
    id="data.reshape_each",
)


def _reshaped(value: Symbolic, result: Symbolic, shape: Sequence[Size]) -> Node:
    sizes = tuple([size if is_known(size) else -1 for size in shape])
    return Node(_RESHAPE_EACH, [value], {"shape": sizes}, {}, [result], None)


def _on_stacks(task: Task, stacks: Collection[Symbolic], most_unknown: int) -> list[Node]:
    """Nodes that do a task's work for all elements at once, if there are any."""
    node, op = task.node, task.node.op
    is_fixed = all(
        v.shape is not None
        and 0 not in v.shape
        and sum(not is_known(size) for size in v.shape) <= most_unknown
        for v in (*node.operands[: 1 if op is _PARSE_ONE else None], *node.results)
    )
    if op.effect or task.control or node.saved_results or node.indices or not is_fixed:
        return []
    if op in (_PARSE_ONE, _DECODE_RAW) and not any(v in stacks for v in node.operands[1:]):
        if op is _DECODE_RAW:  # which fails unless all strings have one length
            return [node]
        is_dense = all(all_known(value.shape) for value in node.results)
        return [replace(node, op=_PARSE_MANY, attrs={**node.attrs, "single": False})] * is_dense
    shape = rows.sizes_of(node.results[0])
    if not (op.kernel or op.check or node.results[1:]) and node.operands[0] in stacks:
        return [_reshaped(node.operands[0], node.results[0], shape)] * all_known(shape)
    is_draw = op.rows is rows.flat  # whose attributes tell only of the result
    may_be_axes = any(type(each) in (int, tuple) for each in node.attrs.values())
    if not (op.rows and op.kernel) or (may_be_axes and not (is_draw or task.on_host)):
        return []
    nodes, operands, values = [], list(node.operands), list[Value](node.operands)
    for at, value in enumerate(node.operands):
        if value in stacks:
            sizes = rows.sizes_of(value)
            sizes = sizes if is_draw else (1,) * (len(shape) - len(sizes)) + sizes  # to broadcast
            values[at], operands[at] = Value(value.dtype, (_MANY, *sizes)), copy.copy(value)
            nodes.append(_reshaped(value, operands[at], sizes))
    with contextlib.suppress(OpError):
        found, treats = as_list(op.infer(values, node.attrs)), op.rows(*values, **node.attrs)
        mixes = any(0 in axes for v, axes in zip(node.operands, treats.whole) if v in stacks)
        fits = all(a.shape == (_MANY, *rows.sizes_of(b)) for a, b in zip(found, node.results))
        if fits and not mixes and (is_draw or treats._replace(whole=()) == rows.Rows()):
            return [*nodes, replace(node, operands=operands)]
    return []


class Head:
    """The `nodes` that stand for some tasks, those `replaced`, and the `stacks` they give.

    A size may be unknown, as decode_raw's is, if no other task needs the value. A reshape has then
    fixed it, so elements that differ in it would fail one by one too.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        arguments: list[Symbolic],
        captures: list[Symbolic],
        outputs: list[Symbolic],
    ) -> None:
        for most_unknown in (1, 0):
            self.nodes, self.replaced = list[Node](), set[Node]()
            self.stacks, alike, needed = dict.fromkeys(arguments), set(captures), set(outputs)
            for task in tasks:
                node = task.node
                others = [v for v in task.inputs if v not in alike and not v.is_literal]
                is_stacked = node.results and all(v in self.stacks for v in others)
                if not (others or node.has_effect or task.control):
                    self.nodes.append(node)
                    alike.update(node.results)
                elif is_stacked and (nodes := _on_stacks(task, self.stacks, most_unknown)):
                    self.nodes += nodes
                    self.stacks.update(dict.fromkeys(node.results))
                    self.replaced.add(node)
                else:
                    needed.update(others)
            used = {value for node in self.replaced for value in (*node.operands, *node.results)}
            if all(all_known(value.shape) for value in used & needed):
                break
