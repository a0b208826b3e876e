"""Where pipelines meet graphs: the functions that stages call, and the ops that handle stages."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfmini._core.context import context
from tfmini._core.convert import as_tensor, wrap
from tfmini._core.dtypes import EACH, DType, int64, string, variant
from tfmini._core.dtypes import bool as bool_
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.op import Op
from tfmini._core.spec import TensorSpec
from tfmini._core.state import ASSIGN, READ, Cell, transaction
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Value
from tfmini._data import elements, orders
from tfmini._data.elements import Arrays, Structure
from tfmini._data.orders import Passes
from tfmini._data.replay import Effects
from tfmini._data.rewriting.fused import Column, Fused, stride
from tfmini._data.running import acts_on_host, on_rows
from tfmini._data.stages import LATER, Exposure, IteratorContext, Stage
from tfmini._graph import autograph
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan.plan import Plan
from tfmini._ops.array.create import get_static_value
from tfmini._ops.random import state as random_state
from tfmini._ops.random.state import Private, Seeds, is_stream, private_streams

HANDLE = TensorSpec([], variant)
_REPORTS = {"print", "summary"}


class Traced:
    """A user's function, traced once for elements of `spec`. `result` is the spec of its own."""

    def __init__(self, op: str, argument: str, function: object, spec: Structure) -> None:
        if not callable(function):
            raise must_be(op, argument, function, "callable")
        self.graph = graph = Graph(getattr(function, "__name__", argument), context.graph)
        graph.in_pipeline, self.seed = True, random_state.current_seed()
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
            around.handles += inlined


def _only_reports(node: Node) -> bool:
    inside = [node, *(each for graph in node.graphs for each in graph.all_nodes())]
    return {each.op.id for each in inside if each.op.effect} <= _REPORTS


def _effects(graph: Graph, fused: Fused) -> Effects | None:
    ids = {node.op.id for node in graph.all_nodes()}
    cells = [cell for cell in graph.cells(ASSIGN) if not is_stream(cell)]
    quietly = None
    if ids & _REPORTS:
        kept = {node for node in fused.nodes if not _only_reports(node)}
        quietly = on_rows(Plan(fused.nodes, fused.inputs, fused.outputs, effects=kept))
    runs_python = "py_function" in ids
    return Effects(cells, runs_python, quietly) if cells or runs_python or quietly else None


def exposure_of(graph: Graph) -> Exposure:
    def of_node(node: Node) -> Exposure:
        if node.op is READ or node.op is ASSIGN:
            if not is_stream(cell := node.attrs["variables"][0]):
                return Exposure.STATE if node.op is READ else Exposure.EFFECTS
            return Exposure.READING if cell.is_given else Exposure.ORDER
        if not acts_on_host(node):
            return Exposure.READING if node.op.observes else Exposure.NONE
        return node.attrs.get("exposure", Exposure.EFFECTS)

    return max(map(of_node, graph.all_nodes()), default=Exposure.NONE)


class _Prepared:
    """What every dataset that one trace makes can share."""

    def __init__(self, graph: Graph) -> None:
        self.fused = Fused([graph], in_blocks=False)
        self.effects, self.exposure = _effects(graph, self.fused), exposure_of(graph)
        self.calls_out = any(n.op.effect and n.op.runs_on == "host" for n in graph.all_nodes())
        self.strides = {cell: stride(graph, cell) for cell in graph.cells(READ) if is_stream(cell)}
        inner = [each for node in graph.nodes for each in node.graphs]
        self.takes_blocks = not (
            self.exposure == Exposure.EFFECTS
            or self.fused.acts
            or any(each.cells(ASSIGN) for each in inner)
            or any(value.dtype is variant for value in (*graph.arguments, *graph.outputs))
            or None in self.strides.values()
        )


class CapturedFunction:
    """A traced function with the values that it captured, as stages call it: from row to row."""

    def __init__(self, graph: Graph, seed: int | None, captured: Arrays) -> None:
        self.graph, self.captured = graph, captured
        self.prepared: _Prepared = graph.memo.get(_Prepared) or _Prepared(graph)
        graph.memo[_Prepared], self.exposure = self.prepared, self.prepared.exposure
        if seed is not None and self.prepared.strides:
            self.exposure = max(self.exposure, Exposure.READING)
        self.handles: Arrays = graph.handles  # its constants, and those of functions in it
        self.passes = Passes.of_function(seed) if graph.has_effect else None  # a draw is an effect

    @functools.cached_property
    def constants(self) -> list[Concrete]:
        return [Concrete.of(a, value.dtype) for a, value in zip(self.captured, self.graph.captures)]

    def for_pass(self, run: IteratorContext) -> Calls:
        return Calls(self, run)


class Calls:
    """A function of a numbered row, whose random numbers no thread's timing can change."""

    def __init__(self, function: CapturedFunction, run: IteratorContext) -> None:
        self.function, self.run, passes = function, run, function.passes
        self.fused, self.effects = function.prepared.fused, function.prepared.effects
        self.number: int | None
        label, self.number = run.begin(passes) if passes else ("", None)
        self.private = Private(run.key, 0, label)
        if passes and run.streams is not None and not orders.is_old(label):
            seed = next(iter(orders.numbers_in(label)), None)
            is_later = run.streams[LATER] = run.streams.get(LATER) or run.began(passes)[1] > 0
            carried = run.streams.setdefault(function.graph, {})
            self.private = Private(run.key, 0, label, seed, carried, is_later)
        if self.effects:
            run.replay.meet(self.effects, run.key)

    def __call__(self, numbered: tuple[int, Arrays], compiled: bool = False) -> Arrays:
        self.run.check()
        row = numbered[1] + self.function.captured
        if self.number is None:
            return self._on_row(row, compiled)
        with private_streams(self.private._replace(position=hash((self.number, numbered[0])))):
            if not self.effects:
                return self._on_row(row, compiled)
            with self.run.replay.call(self.effects) as again:
                self.run.check()  # a restore has not waited for a call that began after it
                quietly = again and self.effects.quietly
                return quietly(row) if quietly else self._on_row(row, compiled)

    def _on_row(self, row: Arrays, compiled: bool) -> Arrays:
        if compiled:  # if that fails, the function as it was written tells how
            with contextlib.suppress(Exception), transaction():
                given: list[Column] = [[array] for array in row]
                found = self.fused.parts(True).run(given, 1, 1, self.function.constants)
                return [column[0] for column in found]
        return self.fused.plain(row)

    def keys(self, cell: Cell) -> Callable[[int, int, int], np.ndarray]:
        """For a stream, its keys in `count` calls, from so many `ahead` of the next one."""
        strides, carried = self.function.prepared.strides, self.private.carried
        with private_streams(self.private):  # in the order in which a call comes to them
            first = {each: each.value.numpy() for each in strides}[cell]

        def found(position: int, ahead: int, count: int) -> np.ndarray:
            if carried and cell in carried:
                steps = np.arange(ahead, ahead + count)
                return carried[cell].numpy() + steps[:, None] * [strides[cell], 0, 0]
            keys, start = np.tile(first, (count, 1)), position + ahead
            keys[:, 2] = [hash((self.number, n)) for n in range(start, start + count)]
            return keys

        return found

    def skip(self, cell: Cell, count: int) -> None:
        """Move a stream on as so many calls would."""
        if (carried := self.private.carried) and cell in carried:
            step = self.function.prepared.strides[cell] or 0
            carried[cell] = Concrete.of(carried[cell].numpy() + [count * step, 0, 0], int64)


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
    exposure: Exposure = Exposure.EFFECTS,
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
        return _op(op)(*tensors, call=call, specs=tuple(specs), exposure=exposure)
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
        lambda *_, specs, **__: [Value(spec.dtype, spec.shape._symbolic()) for spec in specs],
        lambda xp, *arrays, call, **_: call(iter(arrays)),
        id=f"data.{name}",
        runs_on="host",
        effect=True,
    )
