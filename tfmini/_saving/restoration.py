"""Matching a file's objects with the program's, now and as the program makes more."""

from __future__ import annotations

import collections
import functools
import logging
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from tfmini._core import rules
from tfmini._core.context import setting
from tfmini._core.convert import wrap
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.sizes import show
from tfmini._core.state import LOCK, transaction
from tfmini._ops.variables import Variable
from tfmini._saving import objects, storage
from tfmini._saving.objects import SLOTS, VALUE
from tfmini._training import tracking
from tfmini._training.optimizer import Optimizer
from tfmini._training.tracking import Trackable

COUNTER = "save_counter"


class _Place(NamedTuple):
    """A live object, where it is held, and the saved node that it stands for."""

    thing: Any
    node: int
    items: Any = None
    key: Any = None


class Restoration:
    """One restore. It holds the arrays that no variable has taken, and keeps no object alive."""

    def __init__(self, path: str, op: str) -> None:
        with storage.reading(path, op) as reader:
            self.unused = {key: reader.array(key) for key in reader.shapes}
            self.nodes = objects.parse(self.unused)
        del self.unused[objects.GRAPH_KEY]
        self.path, self.op = path, op
        self.bound: dict[int, tuple[weakref.ref[Any], int]] = {}

    def node_of(self, thing: Any) -> int | None:
        reference, node = self.bound.get(id(thing), (None, None))
        return node if reference is not None and reference() is thing else None

    def start(self, root: Trackable) -> None:
        _Walk(self).run([_Place(root, 0)])

    def arrived(self, name: str, node: int, holder: Any) -> None:
        walk = _Walk(self)
        if isinstance(holder, Optimizer) and name == SLOTS:
            walk.optimizers.append((holder, node))
            walk.run([])
        elif place := walk.child(holder, name, node):
            walk.run([place])
            if not isinstance(place.thing, list | tuple | dict):  # those may be replaced once more
                tracking.forget(holder, name)


class _Walk:
    """Finds all that matches, and changes nothing unless every value fits its variable."""

    def __init__(self, restoration: Restoration) -> None:
        self.restoration, self.nodes = restoration, restoration.nodes
        self.matched: dict[int, _Place] = {}  # variables and Trackables, by their ids
        self.holders: dict[tuple[int, int], _Place] = {}
        self.optimizers: list[tuple[Optimizer, int]] = []

    def run(self, places: list[_Place]) -> None:
        self._follow(places)
        for optimizer, node in self.optimizers:
            self._follow(self._slots(optimizer, node))
        restoration = self.restoration
        takers = [
            (place.thing, key)
            for place in self.matched.values()
            if isinstance(key := self.nodes[place.node], str)
        ]
        for variable, key in takers:
            self._check(variable, key)
        # Like making a variable, this happens now, and stands even if a call around it fails.
        with setting(graph=None, tapes=(), undo=None, replica=None), LOCK, transaction():
            for variable, key in takers:
                variable.assign(wrap(restoration.unused[key], variable.dtype))
        for _, key in takers:
            restoration.unused.pop(key, None)
        for identity, place in self.matched.items():
            restoration.bound[identity] = weakref.ref(place.thing), place.node
        for place in self.holders.values():
            self._await(place)

    def _edges(self, node: int) -> dict[str, int]:
        edges = self.nodes[node]
        return edges if isinstance(edges, dict) else {}

    def _node_of(self, thing: Any) -> int | None:
        place = self.matched.get(id(thing))
        return self.restoration.node_of(thing) if place is None else place.node

    def child(self, holder: Any, name: str, node: int) -> _Place | None:
        """What `holder` has under `name`, if it is of the same kind as the saved `node`."""
        for part in objects.merged(holder):
            items = objects.contents(part)
            key = objects.key_in(items, name)
            if key is not None and objects.is_trackable(thing := items[key]):
                alike = isinstance(thing, Variable) == isinstance(self.nodes[node], str)
                return _Place(thing, node, items, key) if alike else None
        return None

    def _follow(self, places: Iterable[_Place]) -> None:
        queue = collections.deque(places)
        while queue:
            place = queue.popleft()
            thing, saved = place.thing, self.nodes[place.node]
            taken = isinstance(saved, str) and saved not in self.restoration.unused
            visit = id(tracking.unwatched(thing)), place.node
            if taken or visit in self.holders or self._node_of(thing) is not None:
                continue
            if isinstance(thing, Variable | Trackable):
                self.matched[id(thing)] = place
            if isinstance(saved, str):
                continue
            self.holders[visit] = place
            queue += filter(None, (self.child(thing, name, node) for name, node in saved.items()))
            for part in objects.merged(thing):
                if isinstance(part, Optimizer) and SLOTS in saved:
                    self.optimizers.append((part, saved[SLOTS]))

    def _slots(self, optimizer: Optimizer, node: int) -> list[_Place]:
        """Slots follow their variables. Those of variables that were not restored go by order."""
        saved, groups = self._edges(node), optimizer._groups()
        nodes = [self._node_of(variable) for variable, _ in groups]
        labels = [None if n is None else str(self.nodes[n]).removesuffix(VALUE) for n in nodes]
        spoken_for = set(labels)
        for position, label in zip(range(len(groups)), saved):
            if labels[position] is None and label not in spoken_for:
                labels[position] = label
        return [_Place(g[1], saved[label]) for g, label in zip(groups, labels) if label in saved]

    def _check(self, variable: Variable, key: str) -> None:
        restoration = self.restoration
        array = restoration.unused[key]
        where = f"{restoration.op}: {key.removesuffix(VALUE)} in {restoration.path}"
        way_out = (
            "No variable was changed. Make the variable as it was when saved, or leave it out of "
            "the Checkpoint and assign it from tf.train.load_variable."
        )
        if (dtype := as_dtype(array.dtype)) is not variable.dtype:
            raise ArgumentError(
                f"{where} is {dtype.name}, but {variable.name} is {variable.dtype.name}. {way_out}"
            )
        if not rules.compatible(variable._cell.shape, array.shape):
            raise ShapeError(
                f"{where} has shape {show(array.shape)}, but {variable.name} has "
                f"{show(variable._cell.shape)}. {way_out}"
            )

    def _await(self, place: _Place) -> None:
        """Listen for the children that `place` lacks, in the stead of any earlier restore."""
        holder, edges = place.thing, self._edges(place.node)
        for part in objects.merged(holder):
            for name in edges:
                tracking.forget(part, name)
        if not self.restoration.unused:
            return
        children = {name: self.child(holder, name, node) for name, node in edges.items()}
        listeners: list[Any] = [
            part for part in objects.merged(holder) if isinstance(part, Trackable)
        ]
        if isinstance(holder, list | dict) and isinstance(place.items, list | dict):
            if None not in children.values():
                return
            place.items[place.key] = holder = tracking.watched(holder)
            listeners = [holder]
        for name, child in children.items():
            if child is None or isinstance(child.thing, list | tuple | dict):
                for listener in listeners:
                    arrived = functools.partial(self.restoration.arrived, name, edges[name])
                    tracking.awaited(listener)[name] = arrived


def _listed(keys: Iterable[str]) -> str:
    """The paths of `keys`, but for the save counter, which `write` need not have saved."""
    paths = [path or "the root" for key in keys if (path := key.removesuffix(VALUE)) != COUNTER]
    return ", ".join(paths[:10]) + (f" and {len(paths) - 10} more" if len(paths) > 10 else "")


def _warn_of_unused(path: str, unused: dict[str, np.ndarray]) -> None:
    if listed := _listed(unused):
        logging.getLogger("tfmini").warning(
            "No variable took these values of %s: %s. If that is meant, call expect_partial() on "
            "what restore returns.",
            path,
            listed,
        )


class Status:
    """What a restore has matched so far. Each method returns the status, so that calls chain."""

    def __init__(self, root: Trackable, restoration: Restoration | None) -> None:
        self._root, self._restoration = root, restoration
        self._warning = restoration and weakref.finalize(
            restoration, _warn_of_unused, restoration.path, restoration.unused
        )

    def _made(self) -> Restoration:
        if self._restoration is None:
            raise AssertionError("Nothing was restored, as the path of the checkpoint was None.")
        return self._restoration

    def assert_consumed(self) -> Self:
        """Raise AssertionError unless every saved value and every variable has found its match."""
        restoration = self._made()
        if listed := _listed(restoration.unused):
            raise AssertionError(
                f"No variable has taken these values of {restoration.path}: {listed}. If the "
                "variables are made later, call the model and build the optimizer first, or use "
                "assert_existing_objects_matched."
            )
        return self.assert_existing_objects_matched()

    def assert_existing_objects_matched(self) -> Self:
        """Raise AssertionError unless every variable that exists now has been restored."""
        restoration, variables = self._made(), objects.Description(self._root).variables
        if listed := _listed(k for k, v in variables.items() if restoration.node_of(v) is None):
            raise AssertionError(
                f"These variables were not restored from {restoration.path}: {listed}. Compare "
                "their paths with tf.train.list_variables."
            )
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raise AssertionError if nothing but the Checkpoint itself has been matched."""
        restoration = self._made()
        matched = {node for _, node in restoration.bound.values()} - {0}
        if all(restoration.nodes[node] == COUNTER + VALUE for node in matched):
            raise AssertionError(
                f"Nothing in {restoration.path} matches an object of this Checkpoint. Compare the "
                "names of its arguments with tf.train.list_variables."
            )
        return self

    def expect_partial(self) -> Self:
        """Log no warning if saved values are left over."""
        if self._warning:
            self._warning.detach()
        return self
