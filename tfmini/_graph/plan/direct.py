"""Running tasks op by op on bare NumPy arrays.

Building a program costs more than it saves when tensors are small and their shapes keep changing,
as under frequent recompilation or in an input pipeline. Here only each rule's answer is remembered.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini._core import limits
from tfmini._core.dtypes import INEXACT, SHAPE_OF, string
from tfmini._core.errors import OpError, ResourceExhaustedError, ShapeError
from tfmini._core.op import Array, Attrs, Namespace, as_list
from tfmini._core.packed import Packed, unless_packed
from tfmini._core.sizes import all_known
from tfmini._core.state import ASSIGN, READ, Cell
from tfmini._core.values import SMALL, Value
from tfmini._engine import checks, costs, denormals, scratch
from tfmini._engine.costs import Tally
from tfmini._engine.program import kernel_of
from tfmini._engine.settings import settings
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.plan.needs import Need, Task

_shape = operator.attrgetter("shape")

Kernel = Callable[..., Any]
Step = Callable[[Sequence[Array], Tally | None], Sequence[Array]]


def can_interpret(tasks: Sequence[Task]) -> bool:
    return not any(task.control or task.node.op.runs_on == "xla" for task in tasks)


def interpreter(
    tasks: Sequence[Task],
    inputs: Sequence[Symbolic | Cell],
    outputs: Sequence[Symbolic | Cell],
    remembered: int,
) -> Callable[..., list[Array]]:
    """A function from the arrays of `inputs` to those of `outputs`. A cell stands for its value.

    Each task keeps what its rule gave for up to `remembered` sets of shapes.
    """
    scratch.keep_freed_arrays()
    place: dict[Any, int] = {value: position for position, value in enumerate(inputs)}
    made = {result for task in tasks for result in task.node.results}
    used = [v for task in tasks for v, need in zip(task.inputs, task.needs) if need]
    fixed: list[Any] = [
        v for v in dict.fromkeys([*used, *outputs]) if v not in place and v not in made
    ]
    constants = [value.constant.numpy() for value in fixed]
    place.update({value: position for position, value in enumerate(fixed, len(inputs))})
    tables: dict[Hashable, dict[Any, _Inferred]] = {}
    count, wiring = len(inputs) + len(fixed), []
    unpacked = _unpacked(tasks, outputs)
    rounds = any(
        value.dtype in INEXACT for task in tasks for value in (*task.inputs, *task.node.results)
    )
    for task in tasks:
        node = task.node
        places = [place[value] if need else -1 for value, need in zip(task.inputs, task.needs)]
        if node.saved_results is None and node.op is READ:
            places = [place[node.attrs["variables"][0]]]
        elif node.saved_results is None:
            read, places = places, list(range(count, count := count + len(node.results)))
            packs = any(v.dtype is string and v not in unpacked for v in node.results)
            wiring.append((_step(task, tables, remembered, packs, rounds), read, places))
            if node.op is ASSIGN:
                place[node.attrs["variables"][0]] = places[0]
        for result, position in zip(node.results, places):
            place.setdefault(result, position)
    results = [place[value] for value in outputs]

    # An array goes after its last use, so that the next one finds warm memory.
    steps: list[tuple[Step, Callable[[list[Array]], Any], set[int]]] = []
    alive = set(results)
    for step, places, made_here in reversed(wiring):
        steps.append((step, _taking(places), {*places, *made_here} - alive))
        alive.update(places)
    steps.reverse()
    results_in = _taking(results)

    @np.errstate(all="ignore")
    def run(given: list[Array], tally: Tally | None = None) -> list[Array]:
        arrays = given + constants
        for step, operands_in, dead in steps:
            arrays += step(operands_in(arrays), tally)
            for position in dead:
                arrays[position] = None
        return [*results_in(arrays)]

    return denormals.flushed(run) if rounds else run


def _unpacked(tasks: Sequence[Task], outputs: Sequence[Symbolic | Cell]) -> set[Symbolic | Cell]:
    """The values that something reads which cannot take a Packed."""
    found = set(outputs)
    for task in reversed(tasks):
        node, op = task.node, task.node.op
        is_plain_view = not (op.kernel or op.check or op.effect) and found.isdisjoint(node.results)
        if node.saved_results is not None or not is_plain_view:
            start = int(node.saved_results is None and op.packed is not None)
            found.update(
                v for v, need in [*zip(task.inputs, task.needs)][start:] if need > Need.SHAPE
            )
    return found


def _or_packed(packed: Kernel, plain: Kernel, packs: bool) -> Kernel:
    """With `packs`, much text is packed here, since the ops that read the result can take it so."""

    def kernel(xp: Namespace, x: Array | Packed, *arrays: Array, **attrs: object) -> object:
        text = x if isinstance(x, Packed) else Packed.of(x)
        found = packed(text, *arrays, **attrs) if text is x or (packs and text.is_much) else None
        if found is None:
            return plain(xp, text.objects, *arrays, **attrs)
        return found if isinstance(found, list) else found.reshape(x.shape)

    return kernel


def _taking(places: list[int]) -> Callable[[list[Array]], Sequence[Array]]:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


# What a node's rule made of one set of shapes and index values: the operands' dtypes and shapes,
# the attributes, the results' shapes, the cost, and the results if data does not matter.
_Inferred: TypeAlias = tuple[list[Value], Attrs, list[Any], float, list[Any]]


def index_values(node: Node, arrays: Sequence[Array]) -> Attrs:
    """A node's attributes, given the values of its index operands."""
    attrs = dict(node.attrs)
    for name, index in zip(node.indices, arrays):
        if index.ndim > 1:
            raise ShapeError(
                f"{node.op.name}: `{name}` must be a scalar or a vector, but has shape "
                f"{index.shape}."
            )
        attrs[name] = tuple(index.ravel().tolist())
    return attrs


def _infer(task: Task, arrays: Sequence[Array]) -> _Inferred:
    node = task.node
    op, attrs = node.op, node.attrs
    if node.indices:
        attrs = index_values(node, arrays[len(node.operands) :])
    values = [Value(operand.dtype, array.shape) for operand, array in zip(node.operands, arrays)]
    if task.need > Need.SHAPE and not op.effect:  # most often: one result, of an ordinary size
        try:
            shape = op.rule(*values, **attrs)
        except OpError:
            shape = None
        shape = shape.shape if shape.__class__ is Value else shape
        if shape.__class__ is tuple and len(shape) <= limits.HIGHEST_RANK:
            count = math.prod(shape)
            if count.__class__ is int and 0 < count <= 2**24:
                width = node.results[0].dtype.numpy.itemsize
                cost = costs.of_arrays(op, arrays[: len(values)], count, width) if op.kernel else 0
                return values, attrs, [shape], cost, []
    results = as_list(op.infer(values, attrs, True))
    shapes = [result.shape for result in results]
    if task.need == Need.SHAPE:
        return values, attrs, shapes, 0, results
    if op.kernel is None or op.effect or (op.runs_on == "host" and not all(map(all_known, shapes))):
        return values, attrs, shapes, 0, []
    any_elements = any(map(math.prod, shapes))
    for result in results:
        limits.check_memory(result, op.name)
    empty = [] if any_elements else [np.zeros(each.shape, each.dtype.numpy) for each in results]
    return values, attrs, shapes, costs.of_step(op, values, results), empty


def _step(
    task: Task,
    tables: dict[Hashable, dict[Any, _Inferred]],
    remembered: int,
    packs: bool,
    rounds: bool,
) -> Step:
    """A function from a node's operands, and then its index operands, to its results."""
    node = task.node
    op, count, indexed = node.op, len(node.operands), bool(node.indices)
    is_plain = op.runs_on == "host" and not rounds  # with no flushing of denormals to undo
    kernel: Any = op.kernel if is_plain else kernel_of(op, (*node.operands, *node.results))
    as_result: Callable[[Any, np.dtype], Any] = np.asarray
    if op.packed and node.operands[0].dtype is string:
        kernel = _or_packed(op.packed, kernel, packs)
        as_result = unless_packed if packs else as_result
    stored = [result.dtype.numpy for result in node.results]
    unread = [i for i in range(count) if op.operand(i)[1] is SHAPE_OF]
    read = [operand for i, operand in enumerate(node.operands) if i not in unread]
    fixed = not op.effect and op.runs_on != "host" and all(v.is_literal for v in read)
    check = op.check_for(node.operands) if task.need > Need.SHAPE else None
    checks_constants = check and all(node.operands[i].is_literal for i in check.reads)
    # Nodes that differ only in their data share what was inferred.
    twins = op, tuple(node.attrs.items()), task.need == Need.SHAPE, *[v.dtype for v in task.inputs]
    inferences = tables.setdefault(node if fixed or check or op.runs_on == "host" else twins, {})
    passed: set[Any] = set()

    def step(arrays: Sequence[Array], tally: Tally | None) -> Sequence[Array]:
        key: Any = arrays[0].shape if len(arrays) == 1 else tuple(map(_shape, arrays))
        if indexed:
            key = key, *map(np.ndarray.tobytes, arrays[count:])
        if (inferred := inferences.get(key)) is None:
            if len(inferences) >= remembered:
                inferences.clear()
            try:
                inferred = inferences[key] = _infer(task, arrays)
            except OpError as error:
                raise error._reworded(after=str(node.source or "")) from None
        values, attrs, shapes, cost, known = inferred
        if cost and tally:
            tally.add(cost)
        operands = arrays[:count] if indexed else arrays
        if check and settings.checks and key not in passed:
            seen = [a if i in check.reads else values[i] for i, a in enumerate(operands)]
            checks.raise_if(check.find(np, *seen, **attrs), op.name, node.source)
            if checks_constants and len(passed) < remembered:
                passed.add(key)
        if known:
            return known
        if kernel is None:
            return [array.reshape(shape) for array, shape in zip(operands, shapes)]
        if unread:
            operands = [values[i] if i in unread else a for i, a in enumerate(operands)]
        try:
            found = kernel(np, *operands, **attrs)
        except OpError as error:
            raise error._reworded(after=str(node.source or "")) from error.__cause__
        except MemoryError as error:
            raise ResourceExhaustedError(f"{op.name}: out of memory. {error}") from None
        if found.__class__ is not list and len(stored) == 1:
            results = [as_result(found, stored[0])]
        else:
            results = [*map(as_result, found or (), stored)]
        if fixed and all([array.size <= SMALL for array in results]):
            known[:] = results
        return results

    return step
