"""A graph as rows: each op's static shape in readable symbols, and where each symbol arises."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.errors import Source
from tfmini._core.sizes import Shape, Size, Symbol, evaluated, is_known, show, unknown
from tfmini._core.state import ASSIGN, READ
from tfmini._explain.runtime import Walk, is_loop, is_step, lone_symbol, shown_results
from tfmini._graph.cures import why_unknown
from tfmini._graph.graph import Graph, Node, Symbolic

_MOST_ELEMENTS = 8  # of a tensor of sizes that is written out


class Row(NamedTuple):
    """One argument or op. Those in a branch or a loop body have a greater `depth`."""

    op: str
    dtype: str = ""
    static_shape: str = ""
    runtime_shape: str = ""
    note: str = ""
    source: Source | None = None
    depth: int = 0
    piece: int | None = None  # its position in the report's pieces


def _parts(whole: Any) -> list[str]:
    """The attribute that gives each tensor of a ragged or a sparse one, in their order."""
    depth = len(whole._components()) - 1
    if not hasattr(whole, "row_splits"):
        return ["indices", "values", "dense_shape"]
    return ["flat_" * (depth > 1) + "values", *("values." * n + "row_splits" for n in range(depth))]


def _wholes(signature: object, specs: Sequence[object]) -> dict[int, Any]:
    """The ragged and sparse arguments, by the position of their first tensor among `specs`."""
    positions = {id(spec): position for position, spec in enumerate(specs)}
    return {
        positions[id(leaf._components()[0])]: leaf
        for leaf in nest.flatten(signature)
        if isinstance(leaf, Composite) and hasattr(leaf, "with_values")
    }


class Lister:
    """Names the unnamed sizes: axis 0 of the argument x is x_0, and later ones are n1, n2, ..."""

    def __init__(self) -> None:
        self.meanings: dict[Symbol, Size] = {}
        self._fresh = (f"n{count}" for count in itertools.count(1))

    def _named(self, size: Size) -> Size:
        symbols = () if is_known(size) else size.symbols
        return evaluated(size, {s: self.meanings.get(s) or unknown(s.name or "?") for s in symbols})

    def _show(self, shape: Shape) -> str:
        return show(shape and [*map(self._named, shape)])

    def _introduce(self, shape: Shape, argument: str = "") -> list[str]:
        """Name the symbols that are new in `shape`."""
        names = []
        for axis, size in enumerate(shape or ()):
            for symbol in () if is_known(size) else size.symbols:
                if symbol not in self.meanings:
                    name = symbol.name or (f"{argument}_{axis}" if argument else next(self._fresh))
                    self.meanings[symbol] = unknown(name)
                    names += [name] * (symbol.name is None)
        return names

    def _equate(self, inner: Shape, outer: Shape, only: Shape = None) -> None:
        """Give the sizes of a nested graph the names that they have outside."""
        for mine, theirs, final in zip(inner or (), outer or (), only or outer or ()):
            if (symbol := lone_symbol(mine)) and theirs == final:
                self.meanings[symbol] = self._named(theirs)

    def _elements(self, value: Symbolic) -> str:
        """A tensor of sizes, in the names of those sizes."""
        elements = value._elements if value.constant is None else value.constant.elements
        if elements is None or elements.ndim > 1 or not 0 < elements.size <= _MOST_ELEMENTS:
            return ""
        sizes = [*map(self._named, elements.flat)]
        text = str(sizes if elements.ndim else sizes[0])
        return "" if "?" in text else f"= {text}"

    def arguments(
        self, graph: Graph, walk: Walk | None, signature: object = (), specs: Sequence[object] = ()
    ) -> Iterator[Row]:
        """A row for each. If `signature` has a ragged or a sparse one, its parts go below it."""
        wholes = _wholes(signature, specs)
        parts: list[str] = []
        for position, value in enumerate(graph.arguments):
            if position in wholes:
                whole, name = wholes[position], value.label
                kind = f"a {type(whole).__name__}"
                yield Row(f"argument {name}", whole.dtype.name, str(whole.shape), note=kind)
                parts = [f"{name}.{part}" for part in _parts(whole)]
            label, depth = (parts.pop(0), 1) if parts else (value.label, 0)
            self._introduce(value.shape, label)
            row = self._row(label if depth else f"argument {label}", [value], walk)
            yield row._replace(depth=depth)

    def _row(self, op: str, values: list[Symbolic], walk: Walk | None) -> Row:
        seen = [] if walk is None else [walk[value].shape for value in values]
        return Row(
            op,
            ", ".join(dict.fromkeys(value.dtype.name for value in values)),
            _several([self._show(value.shape) for value in values]),
            _several([_show_runtime(shape) for shape in seen]),
        )

    def nodes(
        self, graph: Graph, walk: Walk | None, notes: Mapping[Node, str], depth: int = 0
    ) -> Iterator[tuple[Node, Row]]:
        """Each row, with the node of `graph` that it belongs to."""
        for value in graph.captures.values():
            self._introduce(value.shape)
        for node in graph.nodes:
            inner = [*self._nested(node, walk, depth + 1)]
            results = shown_results(node)
            new = [name for value in results for name in self._introduce(value.shape)]
            ranked = all(value.shape is not None for value in node.operands)
            if ranked and any(value.shape is None for value in results):
                new.append("the rank")
            said = [f"{', '.join(new)} unknown from here: {why_unknown(node)}"] if new else []
            said += [self._elements(results[0])] if len(results) == 1 else []
            name = node.op.name
            if node.op is READ or node.op is ASSIGN:
                name += " " + node.attrs["variables"][0].name
            row = self._row(name, results, walk)
            if walk is not None and node in walk.errors:
                row = row._replace(runtime_shape="fails")
            note = "; ".join(filter(None, [*said, notes.get(node)]))
            yield node, row._replace(note=note, source=node.source, depth=depth)
            yield from ((node, each) for each in inner)

    def _nested(self, node: Node, walk: Walk | None, depth: int) -> Iterator[Row]:
        turn = "replica" if is_step(node) else "step" if is_loop(node) else ""
        for position, graph in reversed(list(enumerate(node.graphs))):
            outer = node.operands[len(node.operands) - len(graph.captures) :]
            for mine, theirs in zip(graph.captures.values(), outer):
                self._equate(mine.shape, theirs.shape)
            carries = graph.arguments[1:] if is_loop(node) else ()
            for mine, first, last in zip(carries, node.operands[1:], node.results):
                self._equate(mine.shape, first.shape, last.shape)
            changing = [name for value in graph.arguments for name in self._introduce(value.shape)]
            inner = None if walk is None else walk.inner.get(graph)
            said = [f"{', '.join(changing)} may change from {turn} to {turn}"] if changing else []
            if walk is not None and turn:
                said.append(f"run-time shapes are the first {turn}'s")
            elif walk is not None and inner is None and set(node.graphs) & set(walk.inner):
                said.append("not taken")
            yield Row(f"{_title(node, position)}:", note="; ".join(said), depth=depth)
            yield from (row for _, row in self.nodes(graph, inner, {}, depth + 1))


def _title(node: Node, position: int) -> str:
    if is_step(node):
        return "each replica"
    if is_loop(node):
        return "body"
    if node.operands[0].dtype.is_bool:
        return "if true" if position else "if false"
    return f"branch {position}"


def _show_runtime(shape: Shape) -> str:
    if shape is None:
        return "?"
    return show([size if is_known(size) else unknown("?") for size in shape])


def _several(shapes: list[str]) -> str:
    if len(shapes) > 2 and len(set(shapes)) == 1:
        return f"{len(shapes)} of {shapes[0]}"
    return " ".join(shapes if len(shapes) <= 4 else [*shapes[:3], "..."])
