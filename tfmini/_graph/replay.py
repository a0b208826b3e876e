"""Calling a graph's ops again: to inline it, or to differentiate it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tfmini._autodiff.backward import DIFFERENTIABLE, UNUSED, Recording, differentiated
from tfmini._core.context import context, setting
from tfmini._core.op import as_list
from tfmini._core.state import READ
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.graph import Graph, KnownFrom, Node, Symbolic
from tfmini._ops.array.shapes import IDENTITY


class Environment(dict[Value, Tensor]):
    """The tensor that stands for each value of a graph."""

    def __missing__(self, value: Any) -> Tensor:
        return Tensor(value.constant)

    def run(self, node: Node, known: Sequence[Tensor] | None = None) -> None:
        operands = [self[value] for value in node.operands]
        attrs = node.attrs | {name: self[value] for name, value in node.indices.items()}
        if node.saved_results is not None:
            known = [self[value] for value in node.saved_results]
        with setting(replaying=node.source, device=node.device or context.device):
            if known is None:
                results = as_list(node.op(*operands, **attrs))
            else:
                results = node.op.with_saved_results(operands, attrs, known)
        self.update(zip(node.results, results))


def replay(
    graph: Graph, inputs: Sequence[Tensor], saved: Sequence[Tensor] | None = None
) -> Environment:
    """Call the graph's ops on other inputs. With `saved`, no effect or costly op is repeated."""
    environment, known = Environment(zip(graph.inputs, inputs)), iter(saved or ())
    for node in graph.nodes:
        with_saved_results = saved is not None and _is_saved(node)
        environment.run(node, [next(known) for _ in node.results] if with_saved_results else None)
    return environment


def inline(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The graph's outputs for other inputs."""
    return [*map(replay(graph, inputs).__getitem__, graph.outputs)]


def _is_saved(node: Node) -> bool:
    op, is_folded = node.op, all(result.static == KnownFrom.SHAPES for result in node.results)
    if node.saved_results is not None or (is_folded and not op.effect):
        return False
    return bool(op.effect or op.costly or node.graphs or op is READ or op.runs_on == "host")


def saved_values(graph: Graph) -> list[Symbolic]:
    """What a backward pass takes from the forward one. It computes the rest again."""
    return [result for node in graph.nodes if _is_saved(node) for result in node.results]


def pull_back(
    graph: Graph,
    inputs: Sequence[Tensor],
    saved: Sequence[Tensor] | None,
    upstreams: Iterable[tuple[Symbolic, Any]],
    sources: Sequence[Value],
    fit: Callable[[Tensor, Tensor], Tensor] = lambda upstream, result: upstream,
) -> list[list[Any]]:
    """The terms of the gradients of some of a graph's inputs and cells."""
    recording = Recording()
    inputs = [IDENTITY(tensor) for tensor in inputs]  # one value may stand for several inputs
    mine = {inner: tensor._value for inner, tensor in zip(graph.inputs, inputs)}
    watched = [mine.get(source, source) for source in sources]  # type: ignore[call-overload]
    for value in watched:
        recording.watch(value)
    with setting(tapes=(*context.tapes, recording)):
        environment = replay(graph, inputs, saved)
    seeds = [(environment[v]._value, fit(g, environment[v])) for v, g in upstreams]
    return recording.backward(seeds, watched)


def _edges(node: Node) -> Sequence[Value]:
    """The operands and cells through which a gradient can leave a node."""
    return differentiated(node.op, [*node.operands, *node.attrs.get("variables", ())])


def influenced(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """The values that depend differentiably on `sources`."""
    found = set(sources)
    for node in graph.nodes:
        if not found.isdisjoint(_edges(node)):
            found.update(result for result in node.results if result.dtype in DIFFERENTIABLE)
    return found


def influencing(graph: Graph, targets: Iterable[Value]) -> set[Value]:
    """The values and cells that `targets` depend on differentiably."""
    found = set(targets)
    for node in reversed(graph.nodes):
        if not found.isdisjoint(node.results):
            found.update(value for value in _edges(node) if value.dtype in DIFFERENTIABLE)
    return found


def reaching(graph: Graph, outputs: Iterable[int], sources: Sequence[Value]) -> list[int]:
    """The places of the `sources` on which the outputs at some places depend differentiably."""
    found = influencing(graph, [graph.outputs[place] for place in outputs])
    return [place for place, source in enumerate(sources) if source in found]


def or_unused(gradients: Sequence[object], graph: Graph, sources: Sequence[Value]) -> list[object]:
    """The gradients of a graph's `sources`, with UNUSED for None where one reaches any output.

    With only one output there was none to leave unused.
    """
    if or_unused not in graph.memo:
        outputs = [value for value in graph.outputs if value.dtype in DIFFERENTIABLE]
        graph.memo[or_unused] = influencing(graph, outputs) if len(outputs) > 1 else set()
    reached = graph.memo[or_unused]
    return [UNUSED if g is None and s in reached else g for g, s in zip(gradients, sources)]
