"""The graph of objects that a file holds: who has which state under which name."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfmini._core.context import setting
from tfmini._core.dtypes import variant
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.state import LOCK
from tfmini._core.tensor import TensorLike
from tfmini._core.trackable import (
    VARIABLE_VALUE,
    Trackable,
    children_of,
    is_trackable,
    unwatched,
    wraps_variable,
)
from tfmini._data.dataset import Dataset
from tfmini._data.iterators import Iterator
from tfmini._ops.variables import Variable

VALUE = f"/.ATTRIBUTES/{VARIABLE_VALUE}"


class Node(NamedTuple):
    """A saved object. In a list of them, the root comes first."""

    children: dict[str, int]  # their positions in the list, by name
    keys: dict[str, str]  # of its own tensors, by name
    is_private: bool = False  # TensorFlow could not read its state, and is not told of it
    slots: tuple[tuple[int, str, int], ...] = ()  # of a Keras 2 optimizer: variable, name, slot


UNSAVED = Node({}, {VARIABLE_VALUE: ""})  # a variable that a file mentions, without its value


def merged(holder: object) -> list[Any]:
    """The objects whose children count as those of `holder`."""
    root = holder._trackable_root() if isinstance(holder, Trackable) else None
    return [holder] if root is None else [holder, *merged(root)]


def is_pending(thing: Any) -> bool:
    """Whether it is a Keras variable that has no value yet."""
    return wraps_variable(type(thing)) and thing._value is None


def state_of(thing: object) -> Mapping[str, TensorLike]:
    if not isinstance(thing, Trackable) or is_pending(thing):
        return {}
    return thing._serialize_to_tensors()


def snapshot(tensors: Mapping[str, TensorLike]) -> dict[str, np.ndarray]:
    with setting(tapes=()), LOCK:  # no other thread's step falls between two variables
        values: list[Any] = [tensor.__tf_tensor__()._value for tensor in tensors.values()]
    return {key: value.numpy() for key, value in zip(tensors, values)}


def _escaped(name: object) -> str:
    return str(name).replace(".", "..").replace("/", ".S")


def attribute_of(name: str) -> tuple[str, str]:
    """What a file calls a tensor, and what its key adds. TensorFlow lists a table's two as one."""
    return ("table", name) if name in ("-keys", "-values") else (_escaped(name), "")


class Walk:
    """The objects that can be reached from `root`, each by its shortest path."""

    def __init__(self, root: Any, children: Callable[[Any], dict[Any, Any]] = children_of) -> None:
        self.things: list[Any] = [root]
        self.paths = [""]
        self.edges: list[dict[Any, int]] = [{}]
        self.positions = {id(part): 0 for part in merged(root)}
        for position, thing in enumerate(self.things):  # which grows meanwhile
            above = f"{self.paths[position]}/" if position else ""
            for name, child in children(thing).items():
                child = child if isinstance(child, Trackable) else unwatched(child)
                self.edges[position][name] = self._position(child, above + _escaped(name))
        self.slots: dict[int, list[tuple[int, str, int]]] = {}
        for position, thing in enumerate(self.things[:]):
            for part in merged(thing) if position == 0 else [thing]:
                if hasattr(type(part), "get_slot_names"):
                    self._add_slots(position, part)

    def _position(self, thing: object, path: str) -> int:
        if id(thing) not in self.positions:
            self.positions[id(thing)] = len(self.things)
            self.things.append(thing)
            self.paths.append(path)
            self.edges.append({})
        return self.positions[id(thing)]

    def _add_slots(self, at: int, optimizer: Any) -> None:
        """Keras 2's older optimizers hold their slots by variable, and not as children."""
        variables = [pair for pair in enumerate(self.things) if isinstance(pair[1], Variable)]
        for name, (position, variable) in itertools.product(optimizer.get_slot_names(), variables):
            with contextlib.suppress(KeyError, AttributeError):
                if (slot := optimizer.get_slot(variable, name)) is not None:
                    path = f"{self.paths[position]}/.OPTIMIZER_SLOT/{self.paths[at]}/"
                    slot_at = self._position(slot, path + _escaped(name))
                    self.slots.setdefault(at, []).append((position, name, slot_at))

    def leading_to(self, wanted: Iterable[int]) -> dict[int, int]:
        """New numbers for the root, and for the objects from which one of `wanted` is reached."""
        parents = collections.defaultdict(list)
        for parent, edges in enumerate(self.edges):
            for child in edges.values():
                parents[child].append(parent)
        stack, found = [*wanted, *self.slots], {0}
        while stack:
            if (position := stack.pop()) not in found:
                found.add(position)
                stack += parents[position]
        return {position: number for number, position in enumerate(sorted(found))}

    def node(self, position: int, numbers: Mapping[int, int], op: str) -> Node:
        """An object as a file has it, by the new numbers, and as yet without keys."""
        named: dict[str, int] = {}
        for key, child in self.edges[position].items():
            if child not in numbers:
                continue
            if not (isinstance(key, str) or type(key) is int) or str(key) in named:
                raise ArgumentError(
                    f"{op}: the dict at {self.paths[position]} holds variables under the key "
                    f"{brief(key)}. Use strings or ints as keys, and never both 1 and '1'."
                )
            named[key if isinstance(key, str) else str(key)] = numbers[child]
        slots = [
            (numbers[v], name, numbers[slot]) for v, name, slot in self.slots.get(position, ())
        ]
        return Node(named, {}, isinstance(self.things[position], Dataset | Iterator), tuple(slots))

    def saved(self, op: str) -> tuple[list[Node], dict[str, TensorLike]]:
        """The nodes of a checkpoint, and its tensors by their keys."""
        states = list(map(state_of, self.things))
        numbers = self.leading_to(position for position, state in enumerate(states) if state)
        nodes, tensors = [self.node(position, numbers, op) for position in numbers], {}
        for position, node in zip(numbers, nodes):
            path, keys = self.paths[position], node.keys
            for name, tensor in states[position].items():
                if tensor.dtype is variant:
                    raise ArgumentError(f"{op}: {path} is a variant, which cannot be saved.")
                attribute, part = attribute_of(name)
                keys[attribute] = f"{path}/.ATTRIBUTES/{attribute}"
                tensors[keys[attribute] + part] = tensor
        return nodes, tensors


class TrackableView:
    """The objects that a checkpoint of `root` follows.

    >>> list(tf.train.TrackableView.children(tf.train.Checkpoint(w=tf.Variable(1))))
    ['w']
    """

    def __init__(self, root: Any) -> None:
        if not is_trackable(root):
            raise ArgumentError(f"TrackableView: `root` is {brief(root)}, which holds no state.")
        self.root = root

    @classmethod
    def children(
        cls, obj: object, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        """What `obj` holds, by name."""
        return {str(name): child for name, child in children_of(obj, save_type, **kwargs).items()}

    def descendants(self) -> list[Any]:
        """The root and all below it, breadth first."""
        return Walk(self.root, self.children).things
