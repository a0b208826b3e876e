"""A traced step: one graph that every replica runs, as one node of the graph around it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tfmini._core import nest, rules
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, UnimplementedError
from tfmini._core.op import Attrs
from tfmini._core.sizes import with_fresh_symbols
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph import autograph
from tfmini._graph.concrete import finish, restructure
from tfmini._graph.control.subgraphs import control_op
from tfmini._graph.graph import Graph
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan
from tfmini._training.distribution.collectives import Meeting
from tfmini._training.distribution.mesh import MeshStep
from tfmini._training.distribution.turns import run_in_turns
from tfmini._training.distribution.values import PerReplica, regroup, select


def run_traced(replica: Any, fn: Callable[..., object], arguments: object) -> Any:
    """Trace `fn` once for (args, kwargs), and add a node that runs it on every replica."""
    count = len(replica.strategy._group.devices)
    graph = Graph(getattr(fn, "__name__", "the step"), context.graph)
    columns: list[list[Tensor]] = []

    def argument(*parts: object) -> Tensor | None:
        if all(part is None for part in parts):
            return None
        column = [as_tensor(part, op="strategy.run", argument="args") for part in parts]
        if len(found := {tensor.dtype.name for tensor in column}) > 1:
            raise ArgumentError(f"strategy.run: a PerReplica mixes {sorted(found)}. Use tf.cast.")
        columns.append(column)
        shape = with_fresh_symbols(functools.reduce(rules.join, [x._value.shape for x in column]))
        return Tensor(graph.argument(column[0].dtype, shape, "args", varies=True))

    def stand_in(leaf: object) -> Any:
        if not isinstance(leaf, PerReplica):
            return leaf
        parts = select(leaf, count, "strategy.run")
        return PerReplica([nest.map_structure(argument, *parts, expand_composites=True)])

    args, kwargs = select(nest.map_structure(stand_in, arguments), 1, "strategy.run")[0]
    with graph.tracing(), setting(strategy=replica.strategy, replica=replica):
        template = finish(graph, autograph.converted(fn)(*args, **kwargs))
    operands = [*(tensor for row in zip(*columns) for tensor in row), *map(Tensor, graph.captures)]
    results = _RUN(
        *operands, graphs=(graph,), replica=replica, variables=graph.differentiable_cells()
    )
    rows, synced = _dealt(results, count, len(graph.outputs)), _synced(graph)
    rows = [[a if v in synced else b for v, a, b in zip(graph.outputs, rows[0], r)] for r in rows]
    return regroup([restructure(template, row) for row in rows], "strategy.run")


def _dealt(flat: list[Any], count: int, width: int) -> list[list[Any]]:
    """For each of `count` replicas, `width` items of its own and then all that are left."""
    return [flat[i * width : (i + 1) * width] + flat[count * width :] for i in range(count)]


def _synced(graph: Graph) -> set[Value]:
    """What follows from synchronised reads alone, as a metric of Keras 2 does, is no PerReplica."""
    synced: set[Value] = set()
    for node in graph.nodes:
        given = [value for value in node.inputs if value.constant is None]
        is_read = node.attrs.get("target") is not None
        if is_read or (given and not node.has_effect and synced.issuperset(given)):
            synced.update(node.results)
    return synced


def _run_rule(*operands: Value, graphs: tuple[Graph], replica: Any, **_: object) -> list[Value]:
    devices = replica.strategy._group.devices
    return [Value(v.dtype, with_fresh_symbols(v.shape)) for _ in devices for v in graphs[0].outputs]


class _Run(Meeting):
    """Operands: each replica's arguments, then captures. Results: each replica's outputs."""

    def __init__(
        self, operands: Sequence[Value], attrs: Attrs, wanted: list[int], always_compile: bool
    ) -> None:
        (graph,), self.replica = attrs["graphs"], attrs["replica"]
        self.group, self.width = self.replica.strategy._group, len(graph.arguments)
        self.plan = plan = Plan.of(graph, graph.outputs, always_compile)
        needs: list[int] = [Need.DATA if need else Need.NOTHING for need in plan.needs]
        self.needs = needs[: self.width] * len(self.group.devices) + needs[self.width :]
        # Either way of running stores variables only once the whole step has succeeded.
        self.reads, self.writes = plan.reads, plan.writes
        if plan not in graph.memo:
            graph.memo[plan] = MeshStep(self.group, plan, self.width)
        self.on_mesh = graph.memo[plan]

    def drive(self, values: list[Any]) -> list[Any]:
        rows = _dealt(values, len(self.group.devices), self.width)
        with self.group.stepping():
            results = self.on_mesh.run(rows)
            if results is None:
                bodies = [functools.partial(self.plan.run, row) for row in rows]
                with setting(strategy=self.replica.strategy, replica=self.replica, tapes=()):
                    results = run_in_turns(self.group, bodies)
        return [value for row in results for value in row]


def _run_pullback(*_: object, **__: object) -> list[Any]:
    raise UnimplementedError(
        "strategy.run has no gradient in a tf.function. Open the GradientTape inside the step."
    )


_RUN = control_op("strategy.run", _run_rule, _Run, _run_pullback, across_replicas=True)
