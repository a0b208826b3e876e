"""Where pipelines meet graphs: the functions that stages call, and the ops that handle stages."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfmini._core.context import context
from tfmini._core.convert import as_tensor, wrap
from tfmini._core.dtypes import EACH, DType, float32, int64, string, uint8, variant
from tfmini._core.dtypes import bool as bool_
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.op import Op
from tfmini._core.spec import TensorSpec
from tfmini._core.state import ASSIGN
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Value
from tfmini._data import elements, orders
from tfmini._data.elements import Arrays, Structure
from tfmini._data.orders import Passes
from tfmini._data.replay import Effects
from tfmini._data.stages import LATER, IteratorContext, Stage
from tfmini._engine.choice import keep
from tfmini._graph import autograph
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan import direct
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan
from tfmini._ops.array.create import get_static_value
from tfmini._ops.random import state as random_state
from tfmini._ops.random.state import Private, Seeds, is_stream, private_streams

HANDLE = TensorSpec([], variant)
_REMEMBERED = 1024  # sets of shapes, for each function
_REPORTS = {"print", "summary"}


class Traced:
    """A user's function, traced once for elements of `spec`. `result` is the spec of its own."""

    def __init__(self, op: str, argument: str, function: object, spec: Structure) -> None:
        if not callable(function):
            raise ArgumentError(f"{op}: `{argument}` is {brief(function)}, which cannot be called.")
        self.graph = graph = Graph(getattr(function, "__name__", argument), context.graph)
        graph.memo["in pipeline"], self.seed = True, random_state.current_seed()
        sizes: dict[str, Any] = {}
        inputs = [
            graph.argument(each.dtype, each._symbolic(sizes), f"args_{position}", varies=True)
            for position, each in enumerate(elements.flat_specs(spec))
        ]
        element = elements.packer(spec)(map(Tensor, inputs))
        with graph.tracing():
            arguments = element if type(element) is tuple else (element,)
            returned = autograph.converted(function)(*arguments)
            returned = tuple(returned) if isinstance(returned, list) else returned
            returned = elements.as_element(returned, op, f"{argument}(...)")
            graph.outputs += [graph.own(each._value) for each in elements.tensors_of(returned)]
            self.result = elements.spec_of(returned)
        self.captures = list(map(Tensor, graph.captures))
        used = [*graph.outputs, *(each for node in graph.all_nodes() for each in node.operands)]
        inlined = [
            each.constant.numpy() for each in used if each.dtype is variant and each.constant
        ]
        for around in graph.lineage():
            around.memo.setdefault("handles", []).extend(inlined)


def _run_plan(plan: Plan, row: Arrays) -> Arrays:
    values = [Concrete.of(array, value.dtype) for array, value in zip(row, plan.inputs)]
    return [result.numpy() for result in plan.run(values)]


def _by_shapes(run: Callable[[Arrays], Arrays]) -> Callable[[Arrays], Arrays]:
    known: dict[tuple[tuple[int, ...], ...], Arrays] = {}

    def remembered(row: Arrays) -> Arrays:
        shapes = tuple([array.shape for array in row])
        return known.get(shapes) or keep(known, shapes, run(row), _REMEMBERED)

    return remembered


def _made_by(value: Symbolic, *ids: str) -> Node | None:
    node = value.node
    return node if node and node.op.id in ids and value.dtype is float32 else None


def _resized_first(node: Node) -> list[Node]:
    """`resize(cast(picture) * c)` as `resize(picture) * c`, which converts only what it reads."""
    if node.op.id != "resize" or node.attrs["method"] == "nearest":
        return [node]
    scaling = _made_by(node.operands[0], "multiply", "divide")
    cast = _made_by((scaling or node).operands[0], "cast")
    if not (cast and cast.operands[0].dtype is uint8):
        return [node]
    if scaling is None:
        return [replace(node, operands=cast.operands)]
    factor = scaling.operands[1]
    if factor.shape != () or not factor.constant or not 1e-9 < factor.constant.numpy() < 1e9:
        return [node]
    small = copy.copy(node.results[0])
    return [
        replace(node, operands=cast.operands, results=[small]),
        replace(scaling, operands=[small, factor], results=node.results),
    ]


def _on_rows(graph: Graph, plan: Plan) -> Callable[[Arrays], Arrays]:
    if plan.reads or plan.writes or not direct.can_interpret(plan.tasks):
        return functools.partial(_run_plan, plan)
    run = direct.interpreter(plan.tasks, plan.inputs, plan.outputs, _REMEMBERED)
    # A length or a test of one, as filters and buckets take, follows from the shapes alone.
    measures = all(need <= Need.SHAPE for need in plan.needs) and not graph.has_effect
    return _by_shapes(run) if measures and all(v.shape == () for v in plan.outputs) else run


def _only_reports(node: Node) -> bool:
    inside = [node, *(each for graph in node.graphs for each in graph.all_nodes())]
    return {each.op.id for each in inside if each.op.effect} <= _REPORTS


def _effects(graph: Graph, on_rows: Callable[[Arrays], Arrays]) -> Effects | None:
    ids = {node.op.id for node in graph.all_nodes()}
    cells = [cell for cell in graph.cells(ASSIGN) if not is_stream(cell)]
    if ids & _REPORTS:
        kept = {node for node in graph.nodes if not _only_reports(node)}
        on_rows = _on_rows(graph, Plan(graph.nodes, graph.inputs, graph.outputs, effects=kept))
    runs_python = "py_function" in ids
    return Effects(cells, runs_python, on_rows) if cells or runs_python or ids & _REPORTS else None


class CapturedFunction:
    """A traced function with the values that it captured, as stages call it: from row to row."""

    def __init__(self, graph: Graph, seed: int | None, captured: Arrays) -> None:
        if "on rows" not in graph.memo:
            graph.nodes = [each for node in graph.nodes for each in _resized_first(node)]
            on_rows = _on_rows(graph, Plan.of(graph, graph.outputs, False))
            graph.memo["on rows"] = on_rows, _effects(graph, on_rows)
        (self.on_rows, self.effects), self.captured = graph.memo["on rows"], captured
        self.handles: Arrays = graph.memo["handles"]  # its constants, and those of functions in it
        self.graph = graph
        self.passes = Passes.of_function(seed) if graph.has_effect else None  # a draw is an effect
        self.calls_out = any(n.op.effect and n.op.runs_on == "host" for n in graph.all_nodes())

    def for_pass(self, run: IteratorContext) -> Callable[[tuple[int, Arrays]], Arrays]:
        """A function of a numbered row, whose random numbers no thread's timing can change."""
        label, number = run.begin(self.passes) if self.passes else ("", None)
        seed, carried, is_later = None, None, False
        if self.passes and run.streams is not None and not orders.is_old(label):
            seed = next(iter(orders.numbers_in(label)), None)
            carried = run.streams.setdefault(self.graph, {})
            is_later = run.streams[LATER] = run.streams.get(LATER) or run.began(self.passes)[1] > 0
        if self.effects:
            run.replay.meet(self.effects, run.key)

        def with_effects(row: Arrays) -> Arrays:
            with run.replay.call(self.effects) as again:
                run.check()  # a restore has not waited for a call that began after it
                return self.effects.quietly(row) if again else self.on_rows(row)

        on_rows = with_effects if self.effects else self.on_rows

        def call(numbered: tuple[int, Arrays]) -> Arrays:
            run.check()
            if number is None:
                return on_rows(numbered[1] + self.captured)
            with private_streams(
                Private(run.key, hash((number, numbered[0])), label, seed, carried, is_later)
            ):
                return on_rows(numbered[1] + self.captured)

        return call


def brought_in(argument: object) -> list[Stage | Passes]:
    """The passes and captured datasets of a stage's function, or the datasets in a row."""
    if isinstance(argument, CapturedFunction):
        return [*filter(None, [argument.passes]), *brought_in(argument.captured + argument.handles)]
    arrays = argument if isinstance(argument, list) else ()
    held = [a for a in arrays if a.size and isinstance(a.flat[0], Stage)]
    return [stage for array in held for stage in array.flat]


def scalar(value: object, op: str, argument: str, dtype: DType = int64) -> Any:
    """An integer, a flag or a string: as Python's if it is known, or else as a traced tensor."""
    if value is None or (dtype is bool_ and isinstance(value, int)):
        return value if value is None else bool(value)
    tensor = as_tensor(
        value, None if converts_to_tensor(value) else dtype, op=op, argument=argument
    )
    if tensor.dtype is not dtype and not (dtype is int64 and tensor.dtype.is_integer):
        raise ArgumentError(
            f"{op}: `{argument}` is {tensor.dtype.name}, but must be {dtype.name}. Use tf.cast."
        )
    if tensor.shape.rank:
        raise ShapeError(f"{op}: `{argument}` must be a scalar, but has shape {tensor.shape}.")
    known = get_static_value(tensor)
    return tensor if known is None else known if dtype is string else known.item()


def seeds(seed: Operand | None, op: str, counts: bool = True) -> tuple[Any, Seeds]:
    """A stage's `seed`, and those that it implies. If it `counts`, later ops get other seeds."""
    return scalar(seed, op, "seed"), random_state.implied_seeds(op, seed is not None or not counts)


def integers(op: str, **arguments: object) -> list[Any]:
    """`scalar` for arguments that may not be None."""
    for argument, value in arguments.items():
        if value is None:
            raise ArgumentError(f"{op}: `{argument}` is None, but must be an integer.")
    return [scalar(value, op, argument) for argument, value in arguments.items()]


def _operands(op: str, argument: object) -> tuple[list[Tensor], Callable[[Arrays], object]]:
    """The tensors in an argument of `on_host`, and what to make of their arrays."""

    def item(arrays: Arrays) -> object:
        if arrays[0].ndim:
            raise ShapeError(
                f"{op}: an argument must be a scalar, but has shape {arrays[0].shape}."
            )
        return arrays[0].item()

    if isinstance(argument, Traced):
        return argument.captures, functools.partial(CapturedFunction, argument.graph, argument.seed)
    if isinstance(argument, list):
        return argument, list
    if isinstance(argument, Tensor):
        return [argument], item
    return [], lambda _: argument


def on_host(
    op: str,
    function: Callable[..., Arrays],
    arguments: Sequence[object],
    specs: Sequence[TensorSpec],
) -> list[Tensor]:
    """`function(*arguments)`, now or when the graph that is being traced runs.

    It gets a Traced as a CapturedFunction, a tensor as the object in it, and a list as a row.
    """
    parts = [_operands(op, argument) for argument in arguments]
    tensors = [tensor for each, _ in parts for tensor in each]
    readers = [(len(each), read) for each, read in parts]

    def call(arrays: Iterator[np.ndarray]) -> Arrays:
        return function(*[read([next(arrays) for _ in range(count)]) for count, read in readers])

    if context.graph is not None:
        return _op(op)(*tensors, call=call, specs=tuple(specs))
    row = call(array_of(tensor) for tensor in tensors)
    return [wrap(array, spec.dtype) for array, spec in zip(row, specs)]


def array_of(tensor: Tensor) -> np.ndarray:
    if isinstance(tensor._value, Symbolic):
        raise tensor._value.leaked()
    return tensor._eager.numpy()


@functools.cache
def _op(name: str) -> Op:
    # Making a dataset is an effect too, or calls would share one cache and one shuffled order.
    return Op(
        name,
        {"*inputs": EACH},
        lambda *_, call, specs: [Value(spec.dtype, spec.shape._symbolic()) for spec in specs],
        lambda xp, *arrays, call, specs: call(iter(arrays)),
        id=f"data.{name}",
        runs_on="host",
        effect=True,
    )
