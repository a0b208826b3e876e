"""The nodes of a function that NumPy can run for all elements of a block at once, stacked."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace

from tfmini._core import rows
from tfmini._core.dtypes import ANY
from tfmini._core.errors import OpError
from tfmini._core.op import Op, as_list
from tfmini._core.sizes import Size, Sizes, all_known, is_known
from tfmini._core.values import Value
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.plan.needs import Task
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
    most_unknown *= "axis" not in node.attrs  # or lengths that may differ could be summed away
    is_fixed = all(v.shape is not None for v in node.operands) and all(
        v.shape is not None
        and 0 not in v.shape
        and sum(not is_known(size) for size in v.shape) <= most_unknown
        for v in (*(v for v in node.operands if v in stacks), *node.results)
    )
    if not is_fixed:
        return []
    if op.id == "decode_raw":  # which fails unless all strings have one length
        return [node]
    if op.id == "parse_single_example" and not any(v in stacks for v in node.operands[1:]):
        from tfmini._io.examples import _PARSE_MANY  # other pipelines need no protobuf

        is_dense = all(all_known(value.shape) for value in node.results)
        return [replace(node, op=_PARSE_MANY, attrs={**node.attrs, "single": False})] * is_dense
    shape = rows.sizes_of(node.results[0])
    if not (op.kernel or op.check or node.results[1:]) and node.operands[0] in stacks:
        return [_reshaped(node.operands[0], node.results[0], shape)] * all_known(shape)
    is_draw = op.rows is rows.flat  # whose attributes tell only of the result
    attrs, axis = dict(node.attrs), node.attrs.get("axis")
    may_be_axes = any(type(each) in (int, tuple) for key, each in attrs.items() if key != "axis")
    if not (op.rows and op.kernel) or (may_be_axes and not (is_draw or task.on_host)):
        return []
    if axis is not None:
        attrs["axis"] = _moved(axis) if isinstance(axis, int) else tuple(map(_moved, axis))
    nodes, operands, values = [], list(node.operands), list[Value](node.operands)
    for at, value in enumerate(node.operands):
        if value in stacks:
            sizes = rows.sizes_of(value)
            if axis is None and not is_draw:  # to broadcast
                sizes = (1,) * (len(shape) - len(sizes)) + sizes
            values[at], operands[at] = Value(value.dtype, (_MANY, *sizes)), copy.copy(value)
            nodes.append(_reshaped(value, operands[at], sizes))
    node = replace(node, attrs=attrs)
    if _keeps_apart(node, values, [rows.sizes_of(result) for result in node.results], is_draw):
        return [*nodes, replace(node, operands=operands)]
    return []


def _moved(axis: int) -> int:
    return axis + (axis >= 0)


def _keeps_apart(node: Node, values: list[Value], rests: list[Sizes], is_draw: bool) -> bool:
    """Whether each of the `_MANY` rows of some `values` gives a row of each result, by itself."""
    try:
        found = as_list(node.op.infer(values, node.attrs))
        treats = node.op.rows(*values, **node.attrs) if node.op.rows else None
    except OpError:
        return False
    if treats is None or [each.shape for each in found] != [(_MANY, *rest) for rest in rests]:
        return False
    firsts = [{0, -len(v.shape)} if v.shape and v.shape[0] == _MANY else set() for v in values]
    named = [*zip(firsts, treats.whole), *zip(firsts, treats.combined)]
    named += [(firsts[0], treats.mirrored), (firsts[-1], treats.averaged)]
    if treats.indexed is not None and firsts[0]:
        named += [(firsts[0], [treats.indexed]), (firsts[-1], [0])]
    counts = treats.flat or treats.measured or _MANY in treats.ordered
    return is_draw or (not counts and all(first.isdisjoint(axes) for first, axes in named))


def _takes_runs(node: Node, splits: Collection[Symbolic]) -> bool:
    """Whether it may have all elements' runs end to end."""
    values = [
        Value(v.dtype, (_MANY, *rows.sizes_of(v)[1:])) if v in splits else v for v in node.operands
    ]
    rests = [rows.sizes_of(result)[1:] for result in node.results]
    is_fixed = all(all_known(shape) for shape in (*rests, *(value.shape for value in values)))
    return node.op.id == "identity" or (is_fixed and _keeps_apart(node, values, rests, False))


class Head:
    """The `nodes` that stand for some tasks, those `replaced`, and the `stacks` they give.

    The pieces of a string, and what is made of each, lie end to end instead, and have `splits`.
    Another size may be unknown, as decode_raw's is, if no other task needs the value. A reshape has
    then fixed it, so elements that differ in it would fail one by one too.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        arguments: list[Symbolic],
        captures: list[Symbolic],
        outputs: list[Symbolic],
    ) -> None:
        self.read = {*outputs, *(value for task in tasks for value in task.inputs)}
        for most_unknown in (1, 0):
            self.nodes, self.replaced = list[Node](), set[Node]()
            self.splits: dict[Symbolic, Symbolic] = {}
            self.stacks, alike, needed = dict.fromkeys(arguments), set(captures), set(outputs)
            for task in tasks:
                node = task.node
                others = [v for v in task.inputs if v not in alike and not v.is_literal]
                if not (others or node.has_effect or task.control):
                    self.nodes.append(node)
                    alike.update(node.results)
                elif nodes := self._at_once(task, others, most_unknown):
                    self.nodes += nodes
                    self.replaced.add(node)
                else:
                    needed.update(others)
            used = {value for node in self.replaced for value in (*node.operands, *node.results)}
            if all(all_known(value.shape) for value in used & needed - self.splits.keys()):
                break

    def _at_once(self, task: Task, others: list[Symbolic], most_unknown: int) -> list[Node]:
        node, splits, nodes = task.node, self.splits, []
        if node.has_effect or task.control or node.saved_results or node.indices:
            return []
        if all(value in splits for value in others):
            if len({splits[v] for v in others}) == 1 and _takes_runs(node, splits):
                nodes = [node]
                splits.update(dict.fromkeys(node.results, splits[others[0]]))
        elif not all(value in self.stacks for value in others):
            return []
        elif node.op.rows is rows.cutting:
            (text, *rest), (edges, *pieces) = node.operands, node.results
            if others == [text] and text.shape == (1,) and edges not in self.read:
                nodes = [_reshaped(text, flat := copy.copy(text), ())]
                nodes.append(replace(node, operands=[flat, *rest]))
                splits.update(dict.fromkeys(pieces, edges))
        elif node.results and (nodes := _on_stacks(task, self.stacks, most_unknown)):
            self.stacks.update(dict.fromkeys(node.results))
        return nodes
