"""Matching a file's objects with the program's, now and as the program makes more."""

from __future__ import annotations

import collections
import functools
import itertools
import logging
import weakref
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple, Self

from tfmini._checkpoint import keras_objects, objects
from tfmini._checkpoint.bundle import GRAPH_KEY
from tfmini._checkpoint.keras_objects import TRAINED
from tfmini._checkpoint.objects import UNSAVED, VALUE, Node
from tfmini._checkpoint.reader import Reader
from tfmini._core import nest, rules, trackable
from tfmini._core.context import setting
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.sizes import show
from tfmini._core.state import LOCK
from tfmini._core.tensor import Tensor, TensorLike
from tfmini._core.trackable import ANYTHING, VARIABLE_VALUE, AutoTrackable, Trackable, unwatched
from tfmini._ops.variables import Variable

COUNTER, _LOGGER = "save_counter", logging.getLogger("tfmini")
_FOREIGN = (
    "%s of %s is in a form of TensorFlow's own, so that object was not restored. An iterator goes "
    "on from where it is."
)


class _Place(NamedTuple):
    """A live object, the saved node that it stands for, and where it is held."""

    thing: Any
    node: int
    holder: Any = None
    key: Any = None


class _Taker(NamedTuple):
    """An object with state, what that is now, and under which keys the file has it."""

    thing: Trackable
    state: Mapping[str, TensorLike]
    keys: dict[str, str]


class Restoration:
    """One restore. It keeps the values for what is made later, and keeps no object alive."""

    def __init__(self, reader: Reader, nodes: list[Node], with_slots: bool = True) -> None:
        reader.verify()
        self.reader, self.path, self.op = reader, reader.path, reader.op
        self.nodes = nodes  # none, if it goes by variables' names
        self.unused = dict.fromkeys(key for key in reader.entries if key != GRAPH_KEY)
        self.bound: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._late = False
        self._live: dict[int, weakref.ref[Any]] = {}  # by node
        self._slots = collections.defaultdict(list)  # by the nodes of optimizer and variable alike
        for optimizer, node in enumerate(nodes if with_slots else ()):
            for slot in node.slots:
                self._slots[optimizer].append((optimizer, *slot))
                self._slots[slot[0]].append((optimizer, *slot))

    def node_of(self, thing: object) -> int | None:
        reference, node = self.bound.get(id(thing), (None, None))
        return node if reference is not None and reference() is thing else None

    def has_restored(self, thing: Any) -> bool:
        """Whether it has restored `thing`, or the variable that Keras has since wrapped in it."""
        wrapped = [thing._value] if trackable.wraps_variable(type(thing)) else []
        return any(self.node_of(each) is not None for each in (thing, *wrapped))

    def bind(self, thing: Trackable, node: int) -> None:
        self.bound[id(thing)] = weakref.ref(thing), node
        self._live[node] = weakref.ref(thing)

    def offer_slots(self, node: int) -> None:
        """A Keras 2 optimizer makes a saved slot as soon as it and the variable are both known."""
        for owner, trained, name, slot in self._slots.pop(node, ()):
            optimizer, variable = (self._live.get(at, lambda: None)() for at in (owner, trained))
            optimizer = objects.merged(optimizer)[-1]
            make = getattr(optimizer, "_create_or_restore_slot_variable", None)
            if make and variable is not None and slot not in self._live:
                saved = SavedSlot(self, slot)
                with setting(graph=None, tapes=(), undo=None, replica=None, scope=""):
                    made = make(slot_variable_position=saved, slot_name=name, variable=variable)
                if made is not None:
                    saved.restore(made)

    def start(self, root: Trackable) -> None:
        if self.nodes:
            _Match(self).run([_Place(root, 0)])
        else:
            self._by_name(root)
        self._late = True
        if self.unused:
            self.reader.detach(self.unused)

    def _by_name(self, root: object) -> None:
        takers, things = [], objects.Walk(root).things
        for thing in things:
            state = objects.state_of(thing) if self.node_of(thing) is None else {}
            variable = state.get(VARIABLE_VALUE)
            if isinstance(variable, Variable) and (key := variable.name[:-2]) in self.unused:
                takers.append(_Taker(thing, state, {VARIABLE_VALUE: key}))
        self.assign(takers)
        for taker in takers:
            self.bind(taker.thing, -1)
        for part in (part for thing in things for part in objects.merged(thing)):
            if self.unused and isinstance(part, AutoTrackable):
                trackable.awaited(part)[ANYTHING] = self._by_name

    def arrived(self, name: str, node: int, holder: object) -> None:
        match = _Match(self)
        if place := match.child(holder, name, node):
            match.run([place])
            if isinstance(place.thing, Trackable):  # a container may be replaced once more
                trackable.forget(holder, name)

    def built(self, node: int, optimizer: Trackable) -> None:
        if trackable.children_of(optimizer).get(TRAINED):
            trackable.forget(optimizer, TRAINED)
            match = _Match(self)
            match.optimizers.append(_Place(optimizer, node))
            match.run([])

    def initialized(self, node: int, wrapper: object) -> None:
        if not objects.is_pending(wrapper):
            trackable.forget(wrapper, "_value")
            _Match(self).run([_Place(wrapper, node)])

    def assign(self, takers: list[_Taker]) -> None:
        """Change nothing unless every value fits. Hold one variable's value at a time."""
        targets = [(each.state[name], key) for each in takers for name, key in each.keys.items()]
        for target, key in targets:
            self._check(target, key)
        variables = [taker for taker in takers if VARIABLE_VALUE in taker.keys]
        others = [taker for taker in takers if VARIABLE_VALUE not in taker.keys]
        # Like making a variable, this happens now, and stands even if a call around it fails.
        with setting(graph=None, tapes=(), undo=None, replica=None):
            for done, taker in enumerate(others):  # which alone may refuse what they are given
                try:
                    self._give(taker)
                except BaseException:
                    for thing, state, _ in others[:done]:
                        thing._restore_from_tensors(
                            {name: value.__tf_tensor__() for name, value in state.items()}
                        )
                    raise
            with LOCK:
                for taker in variables:
                    self._give(taker)
        for _, key in targets:
            self.unused.pop(key, None)
        if not self.unused:
            self.reader.close()

    def _give(self, taker: _Taker) -> None:
        tensors = {name: self.reader.tensor(key, self._late) for name, key in taker.keys.items()}
        taker.thing._restore_from_tensors(tensors)

    def _check(self, target: TensorLike, key: str) -> None:
        dtype, shape, _ = self.reader.entries[key]
        name = target.name if isinstance(target, Variable) else "what takes it"
        where = f"{self.op}: {key.removesuffix(VALUE)} in {self.path}"
        way_out = (
            "No variable was changed. Make the variable as it was when saved, or leave it out of "
            "the Checkpoint and assign it from tf.train.load_variable."
        )
        if dtype is not target.dtype:
            raise ArgumentError(
                f"{where} is {dtype.name}, but {name} is {target.dtype.name}. {way_out}"
            )
        if isinstance(target, Variable) and not rules.compatible(target._cell.shape, shape):
            raise ShapeError(
                f"{where} has shape {show(shape)}, but {name} has {show(target._cell.shape)}. "
                f"{way_out}"
            )


class SavedSlot:
    """What a Keras 2 optimizer is told of a slot's saved value."""

    _uids = itertools.count()

    def __init__(self, restoration: Restoration, node: int) -> None:
        self._restoration, self._node, self.restore_uid = restoration, node, next(self._uids)
        self._key = restoration.nodes[node].keys.get(VARIABLE_VALUE, "")

    def is_simple_variable(self) -> bool:
        return self._key in self._restoration.unused

    def value_shape(self) -> tuple[int, ...]:
        return self._restoration.reader.entries[self._key].shape

    def value(self) -> Tensor:
        return self._restoration.reader.tensor(self._key)

    def restore(self, slot: Variable) -> None:
        _Match(self._restoration).run([_Place(slot, self._node)])


class _Match:
    """Finds all that matches below some places, restores it, and listens for the rest."""

    def __init__(self, restoration: Restoration) -> None:
        self.restoration, self.nodes = restoration, restoration.nodes
        self.matched: dict[int, _Place] = {}  # Trackables, by their ids
        self.holders: dict[tuple[int, int], _Place] = {}
        self.optimizers: list[_Place] = []  # whose slots wait until the variables are matched
        self.unbuilt: list[_Place] = []
        self.takers: list[_Taker] = []
        self.pending: list[_Place] = []
        self._tuples: dict[int, list[object]] = {}  # the new items of those that hold proxies
        self._children: dict[int, tuple[Any, dict[str, tuple[Any, Any]]]] = {}

    def run(self, places: list[_Place]) -> None:
        self._follow(places)
        for place in self.optimizers:
            self._slots(place)
        restoration = self.restoration
        restoration.assign(self.takers)
        for place in self.matched.values():
            restoration.bind(place.thing, place.node)
        for place in self.matched.values():
            restoration.offer_slots(place.node)
        for place in self.holders.values():
            self._await(place)
        for thing, node, _, _ in self.unbuilt:
            for name in self.nodes[node].children:
                trackable.forget(thing, name)
            trackable.awaited(thing)[TRAINED] = functools.partial(restoration.built, node)
        for thing, node, _, _ in self.pending:
            trackable.awaited(thing)["_value"] = functools.partial(restoration.initialized, node)

    def _node_of(self, thing: object) -> int | None:
        place = self.matched.get(id(thing))
        return self.restoration.node_of(thing) if place is None else place.node

    def child(self, holder: object, name: str, node: int) -> _Place | None:
        """What `holder` has under `name`, if it is of the same kind as the saved `node`."""
        if id(holder) not in self._children:
            found = trackable.children_of(holder).items()
            self._children[id(holder)] = holder, {str(key): (key, item) for key, item in found}
        key, thing = self._children[id(holder)][1].get(name, (None, None))
        is_variable = isinstance(thing, Variable) or trackable.wraps_variable(type(thing))
        if thing is None or is_variable != (VARIABLE_VALUE in self.nodes[node].keys):
            return None
        return _Place(thing, node, holder, key)

    def _follow(self, places: Iterable[_Place]) -> None:
        queue, restoration = collections.deque(places), self.restoration
        while queue:
            place = queue.popleft()
            thing, saved = place.thing, self.nodes[place.node]
            visit = id(unwatched(thing)), place.node
            if visit in self.holders or self._node_of(thing) is not None:
                continue
            if objects.is_pending(thing):
                self.pending.append(place)
                continue
            if way_out := keras_objects.mismatch(self.nodes, saved, thing):
                raise ArgumentError(f"{restoration.op}: {restoration.path} {way_out}")
            if saved is not UNSAVED and (state := objects.state_of(thing)):
                keys = {name: self._key(saved, name) for name in state}
                if not all(key in restoration.unused for key in keys.values()):
                    if saved.keys and VARIABLE_VALUE not in saved.keys:
                        _LOGGER.warning(_FOREIGN, _listed(saved.keys.values()), restoration.path)
                    continue
                self.takers.append(_Taker(thing, state, keys))
            if isinstance(thing, Trackable):
                self.matched[id(thing)] = place
            if keras_objects.is_optimizer(saved) and isinstance(thing, AutoTrackable):
                self.optimizers.append(place)
                queue += self._below(place, keras_objects.lists(self.nodes, saved))
            elif saved.children:
                self.holders[visit] = place
                queue += self._below(place)

    def _below(self, place: _Place, but: Container[str] = ()) -> list[_Place]:
        edges = [edge for edge in self.nodes[place.node].children.items() if edge[0] not in but]
        return [child for edge in edges if (child := self.child(place.thing, *edge))]

    def _key(self, saved: Node, name: str) -> str:
        """Where the file has the tensor `name` of an object, or the empty string."""
        if name in saved.children:
            return self.nodes[saved.children[name]].keys.get(VARIABLE_VALUE, "")
        attribute, part = objects.attribute_of(name)
        if part and len(saved.keys) == 1:  # older versions of TensorFlow use the table's name
            (attribute,) = saved.keys
        return saved.keys[attribute] + part if attribute in saved.keys else ""

    def _slots(self, place: _Place) -> None:
        """Slots follow their variables, so they wait until the optimizer knows those."""
        trained = trackable.children_of(place.thing).get(TRAINED)
        if trained is not None and not trained:
            self.unbuilt.append(place)
            return
        if trained:
            keras_objects.reorder(self.nodes, place.node, [*map(self._node_of, trained)])
        self.holders[id(place.thing), place.node] = place
        self._follow(self._below(place))

    def _await(self, place: _Place) -> None:
        """Listen for the children that `place` lacks, in the stead of any earlier restore."""
        holder, edges = place.thing, self.nodes[place.node].children
        for part in objects.merged(holder):
            for name in (*edges, ANYTHING):
                trackable.forget(part, name)
        if not self.restoration.unused:
            return
        children = {name: self.child(holder, name, node) for name, node in edges.items()}
        listeners: list[Any] = [p for p in objects.merged(holder) if isinstance(p, Trackable)]
        if isinstance(holder, list | dict) and None in children.values():
            listeners = self._watch(place)
        for name, child in children.items():
            if child is None or not isinstance(child.thing, Trackable):
                for listener in listeners:
                    arrived = functools.partial(self.restoration.arrived, name, edges[name])
                    trackable.awaited(listener)[name] = arrived

    def _watch(self, place: _Place) -> list[trackable.Watched]:
        """Put a proxy where a list or a dict is held, if that place can be changed."""
        if isinstance(place.thing, Trackable):  # a proxy of Keras 2's
            return [place.thing]  # type: ignore[list-item]
        return [proxy] if self._put(place, proxy := trackable.watched(place.thing)) else []

    def _put(self, place: _Place, new: object) -> bool:
        """A tuple cannot change, so another takes its own place."""
        for outer in self.holders.values() if isinstance(place.holder, tuple) else ():
            if outer.thing is place.holder:
                parts = self._tuples.setdefault(id(outer.thing), list(outer.thing))
                parts[nest.keys_of(outer.thing, len(parts)).index(place.key)] = new
                return self._put(outer, nest.rebuild(outer.thing, parts))
        for part in objects.merged(place.holder):
            items = vars(part) if isinstance(part, AutoTrackable) else unwatched(part)
            if isinstance(items, list) or (isinstance(items, dict) and place.key in items):
                items[place.key] = new
                return True
        return False


def _listed(keys: Iterable[str]) -> str:
    """The paths of `keys`, but for the save counter, which `write` need not have saved."""
    paths = [path or "the root" for key in keys if (path := key.removesuffix(VALUE)) != COUNTER]
    return ", ".join(paths[:10]) + (f" and {len(paths) - 10} more" if len(paths) > 10 else "")


def _warn_of_unused(path: str, unused: Iterable[str]) -> None:
    if listed := _listed(unused):
        advice = "If that is meant, call expect_partial() on what restore returns."
        _LOGGER.warning("No variable took these values of %s: %s. %s", path, listed, advice)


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
        restoration, walk = self._made(), objects.Walk(self._root)
        left = [(p, x) for p, x in zip(walk.paths, walk.things) if not restoration.has_restored(x)]
        missed = [path for path, x in left if objects.state_of(x) and not x._state_is_optional]
        if listed := _listed(missed):
            raise AssertionError(
                f"These variables were not restored from {restoration.path}: {listed}. Compare "
                "their paths with tf.train.list_variables."
            )
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raise AssertionError if nothing but the Checkpoint itself has been matched."""
        restoration = self._made()
        matched = {node for _, node in restoration.bound.values()} - {0}
        if matched <= {root.children.get(COUNTER) for root in restoration.nodes[:1]}:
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
