"""tf.explain."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfmini._core import nest
from tfmini._core.context import HOST, setting
from tfmini._core.errors import OpError, Source, must_be
from tfmini._core.sizes import all_known
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._engine.program import Program
from tfmini._explain.report import Part, Report
from tfmini._explain.rows import Lister, Row
from tfmini._explain.runtime import Seen, Unavailable, Walk, is_loop, is_step
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.function import Function
from tfmini._graph.function import function as traced
from tfmini._graph.graph import Graph, KnownFrom, Node
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.piece import Piece
from tfmini._graph.plan.plan import Driven, Plan, Schedule


def explain(function: Callable[..., object], /, *args: object, **kwargs: object) -> Report:
    """Report the shapes in a function, op by op, and how it is compiled. Not in TensorFlow.

    Arguments may be specs or tensors; tensors add the run-time shapes. The function is traced and
    not called: no variable changes, and no op with an effect runs.

    >>> split = lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 8])
    >>> tf.explain(split, tf.TensorSpec(["batch", "time", 64])).rows[-1].static_shape
    '(batch, 8*time, 8)'
    """
    owner = traceable(function, "explain")
    history = None if isinstance(owner, ConcreteFunction) else owner._history
    failures: list[tuple[Exception, Graph]] = []
    parts: list[Part]
    error: Exception | None
    try:
        with setting(graph=None, tapes=(), failures=failures):
            trace, leaves = trace_of(owner, args, kwargs)
    except Exception as caught:
        graphs = [graph for each, graph in reversed(failures) if each is caught]
        if not graphs:  # the arguments are at fault, and nothing was traced
            raise
        name, rows, parts, error = graphs[0].name, [*_rows_so_far(graphs, caught)], [], caught
    else:
        name, (rows, parts, error) = trace.name, _survey(trace, leaves)
    if history is None:
        return Report(name, rows, parts, error)
    return Report(name, rows, parts, error, [*history.retraces], [*history.recompiles])


def traceable(function: object, op: str) -> Function | ConcreteFunction:
    if not callable(function):
        raise must_be(op, "function", function, "callable")
    for each in (function, function.__call__):
        if isinstance(each, Function | ConcreteFunction):
            return each
    return traced(function)


def trace_of(
    owner: Function | ConcreteFunction, args: Sequence[object], kwargs: dict[str, Any]
) -> tuple[ConcreteFunction, list[Any]]:
    """The trace that serves these arguments, and their tensors and specs."""
    if isinstance(owner, ConcreteFunction):
        return owner, owner._bind(args, kwargs) if args or kwargs else owner._specs
    if not args and not kwargs and owner.input_signature:
        args = owner.input_signature
    has_specs = any(isinstance(leaf, TypeSpec) for leaf in nest.flatten([args, kwargs]))
    return owner._select(args, kwargs, calling=not has_specs)[:2]


def _survey(trace: ConcreteFunction, leaves: list[Any]) -> tuple[list[Row], list[Part], Any]:
    graph, plan, walk = trace.graph, trace._plan, None
    if not leaves or not all(isinstance(leaf, TensorSpec) for leaf in leaves):
        walk = Walk(graph, [*map(_seen, leaves), *map(Seen.of, graph.captures)], {})
    steps = [*_steps(plan.schedule.steps, "", walk)]
    piece = {task.node: at for at, (step, _) in enumerate(steps) for task in step.tasks}
    notes = {node: "unused" for node in graph.nodes if node not in piece and not _is_folded(node)}
    notes |= {task.node: "only its shape is used" for task in plan.tasks if task.need == Need.SHAPE}

    lister, error = Lister(), None
    rows = [*lister.arguments(graph, walk, [*trace._signature.values()], trace._specs)]
    for node, row in lister.nodes(graph, walk, notes):
        if error is not None and row.depth == 0:
            walk = None
        rows.append(row._replace(piece=piece.get(node)))
        if walk is None:
            rows[-1] = rows[-1]._replace(runtime_shape="")
        elif error is None and node in piece:
            error = _failure(node, walk)
    return rows, [part for _, part in steps], error


def _seen(x: Tensor | TensorSpec) -> Seen:
    return Seen(x.dtype, x._symbolic({})) if isinstance(x, TensorSpec) else Seen.of(x._value)


def _is_folded(node: Node) -> bool:
    return bool(node.results) and node.results[0].static == KnownFrom.SHAPES


def _failure(node: Node, walk: Walk) -> OpError | None:
    """What a call would raise at this node, or in the branch that it takes."""
    if node in walk.errors:
        return walk.errors[node]._reworded(after=str(node.source or ""))
    for graph in () if is_loop(node) else node.graphs:
        tasks = Plan.of(graph, graph.outputs, False).tasks if graph in walk.inner else []
        for task in tasks:
            if error := _failure(task.node, walk.inner[graph]):
                return error
    return None


def _steps(steps: Sequence[Any], why: str, walk: Walk | None) -> Iterator[tuple[Any, Part]]:
    """The steps of a schedule, with the further cuts that the shapes of this call bring."""
    for position, step in enumerate(steps):
        reason = step.why or why * (position == 0)
        built = _specialised(step, walk) if isinstance(step, Piece) and walk is not None else None
        if isinstance(built, Schedule):
            yield from _steps(built.steps, reason, walk)
        else:
            yield step, Part(_engine(step, built), reason)


def _specialised(piece: Piece, walk: Walk) -> Any:
    """The piece's program or schedule for this call, which is neither compiled nor run."""
    seen = [*(walk[value] for value in piece.inputs), *map(walk.read, piece.cells)]
    if not all(all_known(each.shape) for each in seen):
        return None
    values = [Concrete.without_data(each.dtype, each.known_shape) for each in seen]
    try:
        with setting(graph=None, tapes=(), device=HOST):
            for position in piece.keyed:
                values[position] = seen[position].data.get()
            return piece.build(values)
    except (Unavailable, OpError):
        return None


def _engine(step: Piece | Driven, program: Program | None) -> str:
    if not isinstance(step, Piece):
        return "run on each replica" if is_step(step.tasks[0].node) else "driven by the host"
    if any(task.on_host for task in step.tasks):
        return "run on the host"
    folded = Need.SHAPE, Need.KNOWN
    if not any(t.control or (t.node.op.kernel and t.need not in folded) for t in step.tasks):
        return "nothing to compute"
    # Of the keys that this thread has met, the latest with these shapes.
    shapes = program and [slot.shape for slot in program.arguments]
    keys = reversed(list(step.programs.thread.chosen))
    key = next((k for k in keys if step.shapes_in(k) == shapes), None)
    return step.programs.engine(key, program, step.length)


def _rows_so_far(graphs: list[Graph], error: Exception) -> Iterator[Row]:
    """The rows of a failed trace. `graphs` are those that were open, outermost first."""
    lister = Lister()
    for depth, graph in enumerate(graphs):
        if depth:
            yield Row(f"in {graph.name}:", depth=2 * depth - 1)
        yield from (row._replace(depth=2 * depth) for row in lister.arguments(graph, None))
        yield from (row for _, row in lister.nodes(graph, None, {}, 2 * depth))
    yield Row("error", source=_raised_at(error), depth=2 * len(graphs) - 2)


def _raised_at(error: Exception) -> Source | None:
    frames = [*traceback.walk_tb(error.__traceback__)]
    for frame, line in reversed(frames):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("tfmini", "contextlib"):
            return Source(frame.f_code.co_filename, line)
    return None
