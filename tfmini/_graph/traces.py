"""The traces of one tf.function, and which of them serves a call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

from tfmini._core.spec import TensorSpec
from tfmini._graph import arguments
from tfmini._graph.concrete import ConcreteFunction


class _Peers:
    """The traces of one structure, by their specs. Only `open` ones serve other specs too."""

    def __init__(self) -> None:
        self.all: dict[Hashable, ConcreteFunction] = {}
        self.open: dict[Hashable, ConcreteFunction] = {}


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


class Traces:
    """Adding one and finding one take no longer when there are thousands."""

    def __init__(self) -> None:
        self._peers: dict[Hashable, _Peers] = {}  # by the structure key of the arguments
        self._count = self._swept = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[ConcreteFunction]:
        return iter([trace for peers in list(self._peers.values()) for trace in peers.all.values()])

    def find(
        self, structure: Hashable, specs: list[TensorSpec], exact: bool
    ) -> ConcreteFunction | None:
        peers = self._peers.get(structure) or _Peers()
        trace = peers.all.get(_key(specs))
        if trace is not None and trace._is_usable():
            return trace
        if exact:
            return None
        trace = _best(peers.open.values(), specs)
        if trace is None and arguments.has_specs(structure):
            wider = (p for key, p in self._peers.items() if arguments.covers(key, structure))
            trace = _best([each for p in wider for each in p.all.values()], specs)
        return trace

    def add(self, structure: Hashable, trace: ConcreteFunction) -> None:
        if self._count >= self._swept + self._swept // 8:
            self._peers = {k: p for k, p in self._peers.items() if not arguments.is_dead(k)}
            self._count = self._swept = sum(len(peers.all) for peers in self._peers.values())
        peers, key = self._peers.setdefault(structure, _Peers()), _key(trace._specs)
        self._count += key not in peers.all
        peers.all[key] = trace
        if not all(spec.shape.is_fully_defined() for spec in trace._specs):
            peers.open[key] = trace

    def relaxed(self, structure: Hashable, specs: list[TensorSpec]) -> list[TensorSpec]:
        """Specs that also cover every earlier trace of the same dtypes."""
        for trace in (self._peers.get(structure) or _Peers()).all.values():
            if trace._is_usable() and all(a.dtype is b.dtype for a, b in zip(specs, trace._specs)):
                specs = [a.most_specific_compatible_type(b) for a, b in zip(specs, trace._specs)]
        return specs
