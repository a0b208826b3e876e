"""Which nodes must run for some outputs, and how much each needs of its operands."""

from __future__ import annotations

import enum
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tfmini._core.dtypes import SHAPE_OF
from tfmini._core.state import READ, Cell
from tfmini._engine.program import Builder, Slot, needs_host
from tfmini._graph.graph import Node, Symbolic


class Need(enum.IntEnum):
    """Of a value: nothing; its shape; its data on a device; or its data while compiling."""

    NOTHING, SHAPE, DATA, KNOWN = range(4)


class Control(Protocol):
    """An op that holds graphs, planned for the results that are wanted of it."""

    needs: list[int]  # of each operand
    on_host: bool  # whether it is plain already that the host must drive it
    reads: dict[Cell, None]
    writes: dict[Cell, None]

    def emit(self, builder: Builder, operands: list[Any]) -> Sequence[Slot | None]:
        """Add it to a program, or raise CannotCompile."""

    def drive(self, values: list[Any]) -> list[Any]:
        """Run it from the host, with its graphs as plans of their own."""


class Task(NamedTuple):
    """A node that a plan runs."""

    node: Node
    inputs: list[Symbolic]  # its operands, then its index operands
    needs: list[int]  # of each input
    need: int  # the most that is needed of any result
    on_host: bool
    control: Control | None


def analyse(
    nodes: Sequence[Node],
    given: Collection[Symbolic],
    outputs: Mapping[Symbolic, int],
    effects: Collection[Node] | None,
    always_compile: bool,
) -> tuple[list[Task], dict[Symbolic, int]]:
    """The tasks in program order, and what is needed of every value."""
    needs, tasks, first = dict(outputs), [], _repeats(nodes, given)
    for node in reversed(nodes):
        wanted = [Need.NOTHING if r in given else needs.get(r, Need.NOTHING) for r in node.results]
        runs = node.has_effect if effects is None else node in effects
        need = max([*wanted, Need.DATA if runs else Need.NOTHING])
        if need == Need.NOTHING:
            continue
        task = _task(node, wanted, need, always_compile)
        task = task._replace(inputs=[first.get(value, value) for value in task.inputs])
        for value, each in zip(task.inputs, task.needs):
            needs[value] = max(needs.get(value, Need.NOTHING), each)
        tasks.append(task)
    return tasks[::-1], needs


def _repeats(nodes: Sequence[Node], given: Collection[Symbolic]) -> dict[Symbolic, Symbolic]:
    """For each value that is computed a second time, the first one."""
    first: dict[Symbolic, Symbolic] = {}
    seen: dict[Hashable, Node] = {}

    def identity(value: Symbolic) -> Hashable:
        constant = value.constant if value.node is None and value not in given else None
        if constant is None or value.dtype.is_on_host:
            return first.get(value, value)
        return value.dtype, value.shape, constant.numpy().tobytes()

    for node in nodes:
        op = node.op
        if op.effect or op.control or op is READ or node.saved_results is not None:
            continue
        if any(result in given for result in node.results):
            continue
        attrs = [(name, item.__class__, item) for name, item in node.attrs.items()]
        inputs = map(identity, (*node.operands, *node.indices.values()))
        earlier = seen.setdefault((op, node.device, *attrs, *node.indices, *inputs), node)
        if earlier is not node:
            first.update(zip(node.results, earlier.results))
    return first


def _task(node: Node, wanted: list[int], need: int, always_compile: bool) -> Task:
    op = node.op
    if node.saved_results is not None:
        needs = [min(each, Need.DATA) for each in wanted]
        return Task(node, node.saved_results, needs, Need.DATA, False, None)
    if op.control:
        control = op.control(node.operands, node.attrs, wanted, always_compile)
        return Task(node, node.operands, control.needs, Need.DATA, control.on_host, control)

    static = bool(node.results) and node.results[0].static
    on_host = op.kernel is not None and needs_host(op, node.operands, node.results)
    if not static:
        need = Need.DATA if node.is_sized_by_data else min(need, Need.DATA)
    elif op.runs_on == "host":
        need = Need.KNOWN
    needs = [
        Need.SHAPE if op.operand(i)[1] is SHAPE_OF else need for i in range(len(node.operands))
    ]
    on_host = on_host and need == Need.DATA and (Need.DATA in needs or op.runs_on == "host")
    inputs = [*node.operands, *node.indices.values()]
    return Task(node, inputs, needs + [Need.KNOWN] * len(node.indices), need, on_host, None)
