"""The graph of objects that a checkpoint holds: who has which variable under which name."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from tfmini._core.errors import ArgumentError, brief
from tfmini._data.iterators import Iterator
from tfmini._ops.random.generator import Generator
from tfmini._ops.variables import Variable
from tfmini._saving.positions import position_of
from tfmini._training.module import PLAIN
from tfmini._training.optimizer import Optimizer
from tfmini._training.tracking import Trackable, unwatched

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
SLOTS = "_slots"

# A variable's key, or the positions of an object's children by their names. The root comes first.
Node: TypeAlias = str | dict[str, int]


def is_trackable(thing: Any) -> bool:
    return isinstance(thing, Variable | Trackable | Generator | Iterator | list | tuple | Mapping)


def merged(holder: Any) -> list[Any]:
    """The objects whose children count as those of `holder`."""
    root = holder._checkpoint_root() if isinstance(holder, Trackable) else None
    return [holder] if root is None else [holder, *merged(root)]


def contents(holder: Any) -> Any:
    """The list, tuple or mapping in which `holder` has its children."""
    if isinstance(holder, Trackable):
        return vars(holder)
    if isinstance(holder, Generator):
        return {"_state_var": holder.state}
    if isinstance(holder, Iterator):
        return position_of(holder)
    if isinstance(holder, tuple) and hasattr(holder, "_fields"):
        return dict(zip(holder._fields, holder))
    return unwatched(holder)


def key_in(items: Any, name: str) -> Any:
    """The key or index that `name` stands for in some contents, or None if they lack it."""
    number = int(name) if name.removeprefix("-").isdecimal() and len(name) < 100 else None
    if isinstance(items, Mapping):
        return name if name in items else number if number in items else None
    return number if number is not None and 0 <= number < len(items) else None


def _escaped(name: object) -> str:
    return str(name).replace(".", "..").replace("/", ".S")


class Description:
    """The nodes and the variables that can be reached from `root`, each by its shortest path."""

    def __init__(self, root: Trackable) -> None:
        self._things: list[Any] = [root]
        self._paths = [""]
        self._edges: list[dict[Any, int]] = [{}]
        self._positions = {id(part): 0 for part in merged(root)}
        self._optimizers: list[tuple[int, Optimizer]] = []
        self._visit(0)
        # Slots are named after their variables, so that their order does not matter.
        first = len(self._things)
        for position, optimizer in self._optimizers:
            groups = {self._label(v, i): slots for i, (v, slots) in enumerate(optimizer._groups())}
            self._link(position, [(SLOTS, groups)])
        self._visit(first)
        self.variables: dict[str, Variable] = {
            path + VALUE: thing
            for path, thing in zip(self._paths, self._things)
            if isinstance(thing, Variable)
        }

    def _label(self, variable: Variable, order: int) -> str:
        position = self._positions.get(id(variable))
        return f".{order}" if position is None else self._paths[position]

    def _visit(self, position: int) -> None:
        while position < len(self._things):
            thing = self._things[position]
            for part in [] if isinstance(thing, Variable) else merged(thing):
                items = contents(part)
                self._link(
                    position, items.items() if isinstance(items, Mapping) else enumerate(items)
                )
                if isinstance(part, Optimizer):
                    self._optimizers.append((position, part))
            position += 1

    def _link(self, parent: int, children: Iterable[tuple[Any, Any]]) -> None:
        for name, child in children:
            if type(child) in PLAIN or not is_trackable(child := unwatched(child)):
                continue
            if name in self._edges[parent]:  # a Checkpoint's own attribute hides its root's
                continue
            if id(child) not in self._positions:
                self._positions[id(child)] = len(self._things)
                self._things.append(child)
                self._paths.append(f"{self._paths[parent]}{'/' if parent else ''}{_escaped(name)}")
                self._edges.append({})
            self._edges[parent][name] = self._positions[id(child)]

    def _useful(self) -> list[int]:
        """The root, and the objects from which a variable can be reached."""
        parents = collections.defaultdict(list)
        for parent, edges in enumerate(self._edges):
            for child in edges.values():
                parents[child].append(parent)
        stack = [at for at, thing in enumerate(self._things) if isinstance(thing, Variable)]
        found = {0}
        while stack:
            if (position := stack.pop()) not in found:
                found.add(position)
                stack += parents[position]
        return sorted(found)

    def text(self, op: str) -> bytes:
        numbers = {position: number for number, position in enumerate(self._useful())}
        nodes: list[Node] = []
        for position in numbers:
            if isinstance(self._things[position], Variable):
                nodes.append(self._paths[position] + VALUE)
                continue
            edges = {
                k: numbers[child] for k, child in self._edges[position].items() if child in numbers
            }
            nodes.append(self._named(edges, position, op))
        return json.dumps(nodes, separators=(",", ":")).encode()

    def _named(self, edges: dict[Any, int], position: int, op: str) -> dict[str, int]:
        named: dict[str, int] = {}
        for key, child in edges.items():
            if not (isinstance(key, str) or type(key) is int) or str(key) in named:
                raise ArgumentError(
                    f"{op}: the dict at {self._paths[position]} holds variables under the key "
                    f"{brief(key)}. Use strings or ints as keys, and never both 1 and '1'."
                )
            named[key if isinstance(key, str) else str(key)] = child
        return named


def parse(arrays: Mapping[str, np.ndarray]) -> list[Node]:
    """The nodes of a file. A graph that does not fit its arrays raises ValueError."""
    nodes = json.loads(arrays[GRAPH_KEY].item())

    def sound(node: Any) -> bool:
        if isinstance(node, dict):
            return all(type(child) is int and 0 <= child < len(nodes) for child in node.values())
        return node in arrays

    if not (isinstance(nodes[0], dict) and all(map(sound, nodes))):
        raise ValueError("its object graph is malformed")
    return nodes
