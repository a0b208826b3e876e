"""The traces of one tf.function, and which of them serves a call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from tfmini._core.spec import TensorSpec
from tfmini._graph import arguments
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.plan.transcripts import transcript

# By the structure key of the arguments, and then by their specs.
_Table = dict[Hashable, dict[Hashable, ConcreteFunction]]


def _key(specs: Sequence[TensorSpec]) -> Hashable:
    return tuple([(spec.dtype, spec._written()) for spec in specs])


def _within(narrow: Sequence[TensorSpec], wide: Sequence[TensorSpec]) -> bool:
    return all(
        a.is_subtype_of(b) and (not b._names or a._names == b._names) for a, b in zip(narrow, wide)
    )


def _best(traces: Iterable[ConcreteFunction], specs: list[TensorSpec]) -> ConcreteFunction | None:
    """The most specific trace that takes tensors of these specs."""
    best = None
    for trace in traces:
        fits = _within(specs, trace._specs) and trace._is_usable()
        if fits and (best is None or _within(trace._specs, best._specs)):
            best = trace
    return best


def _work(trace: ConcreteFunction, values: list[Any]) -> object:
    steps = transcript(trace._plan, values, [*trace.graph.captures])
    return steps, arguments.structure_key(trace.structured_outputs, [])


class Traces:
    """Adding one and finding one take no longer when there are thousands."""

    def __init__(self) -> None:
        self._all: _Table = {}
        self._open: _Table = {}  # those with a None, which alone serve other specs too
        self._count = self._swept = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[ConcreteFunction]:
        return iter([trace for peers in list(self._all.values()) for trace in peers.values()])

    def find(
        self, structure: Hashable, specs: list[TensorSpec], exact: bool
    ) -> ConcreteFunction | None:
        trace = self._all.get(structure, {}).get(_key(specs))
        if trace is not None and trace._is_usable():
            return trace
        if exact:
            return None
        trace = _best(self._open.get(structure, {}).values(), specs)
        if trace is None and arguments.has_specs(structure):
            wider = (p for key, p in self._all.items() if arguments.covers(key, structure))
            trace = _best([each for p in wider for each in p.values()], specs)
        return trace

    def stand_in(
        self, structure: Hashable, trace: ConcreteFunction, values: list[Any]
    ) -> ConcreteFunction:
        """A trace with None sizes that does just what this one would, unless this has compiled.

        Under reduce_retracing the first shape has a trace of its own, but needs no such program.
        """
        peers = self._open.get(structure, {}).values()
        wider = None if trace in peers else _best(peers, trace._specs)
        if wider is None or trace._always_compile or trace._plan.has_compiled:
            return trace
        return wider if _work(trace, values) == _work(wider, values) else trace

    def add(self, structure: Hashable, trace: ConcreteFunction) -> None:
        if self._count >= self._swept + self._swept // 8:
            self._all = {key: p for key, p in self._all.items() if not arguments.is_dead(key)}
            self._open = {key: p for key, p in self._open.items() if key in self._all}
            self._count = self._swept = sum(map(len, self._all.values()))
        peers, key = self._all.setdefault(structure, {}), _key(trace._specs)
        self._count += key not in peers
        peers[key] = trace
        if not all(spec.shape.is_fully_defined() for spec in trace._specs):
            self._open.setdefault(structure, {})[key] = trace

    def relaxed(self, structure: Hashable, specs: list[TensorSpec]) -> list[TensorSpec]:
        """Specs that also cover every earlier trace of the same dtypes."""
        for trace in self._all.get(structure, {}).values():
            if trace._is_usable() and all(a.dtype is b.dtype for a, b in zip(specs, trace._specs)):
                specs = [a.most_specific_compatible_type(b) for a, b in zip(specs, trace._specs)]
        return specs
