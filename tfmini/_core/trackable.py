"""Trackable: whatever checkpoints and SavedModels follow, and how a restore hears of late arrivals.

The methods have TensorFlow's names, since Keras overrides them.
"""

from __future__ import annotations

import collections
import functools
import operator
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from tfmini._core.tensor import Tensor, TensorLike

VARIABLE_VALUE = "VARIABLE_VALUE"  # the name of a variable's one tensor
ANYTHING = "*"  # in place of a name: whatever arrives
PLAIN = frozenset({str, bytes, int, float, bool, type(None)})

# By an attribute's name or an item's key, what to call once that is set.
Awaited = dict[str, Callable[[Any], None]]

# Kept apart from the objects, so that `vars`, copies and pickles of them show nothing of it.
_awaited: dict[int, Awaited] = {}


def wraps_variable(kind: type) -> bool:
    """Whether this is the class of Keras's variables, which keep a tf.Variable in `_value`."""
    return hasattr(kind, "_should_act_as_resource_variable") and not hasattr(kind, "read_value")


class Trackable:
    """An object with state to save, or with children that have some."""

    __slots__ = ()
    _state_is_optional: ClassVar[bool] = False  # a checkpoint without it still counts as a match

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if wraps_variable(cls):  # Keras may give it its variable later, which a restore must hear
            cls.__setattr__ = _set_and_announce  # type: ignore[method-assign, assignment]

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """Other trackables, and lists, tuples and dicts of them, by name."""
        return {}

    def _serialize_to_tensors(self) -> Mapping[str, TensorLike]:
        """Its own state, by name."""
        return {}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> object:
        """Take back what `_serialize_to_tensors` gave."""
        raise NotImplementedError

    def _trackable_root(self) -> Any:
        """Another object whose children are saved as if they were this one's."""
        return None


def _set_and_announce(holder: Trackable, name: str, value: Any) -> None:
    object.__setattr__(holder, name, value)
    if _awaited:
        announce(holder, name)


class AutoTrackable(Trackable):
    """A trackable whose children are its attributes."""

    _self_setattr_tracking = True  # Keras turns it off while it sets attributes to be left out
    _self_untracked: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._self_setattr_tracking:
            vars(self)["_self_untracked"] = self._self_untracked | {name}
        super().__setattr__(name, value)
        if _awaited:
            announce(self, name)

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Follow the attribute `name`, which the caller goes on to set."""
        if name in self._self_untracked:
            vars(self)["_self_untracked"] = self._self_untracked - {name}
        return trackable

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        found = dict(vars(self))
        if save_type != "checkpoint":  # methods that are tf.functions
            shared = {k: v for kind in type(self).__mro__[::-1] for k, v in vars(kind).items()}
            found |= {k: getattr(self, k) for k, v in shared.items() if isinstance(v, Trackable)}
        return {k: v for k, v in found.items() if is_trackable(v) and k not in self._self_untracked}


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a method, so that no checkpoint follows the new attributes that it sets."""

    @functools.wraps(method)
    def untracked(self: AutoTrackable, *args: Any, **kwargs: Any) -> Any:
        before = set(vars(self))
        try:
            return method(self, *args, **kwargs)
        finally:
            if new := vars(self).keys() - before:
                vars(self)["_self_untracked"] = self._self_untracked | new

    return untracked


def is_trackable(thing: object) -> bool:
    kinds = Trackable, list, tuple, Mapping, collections.deque
    return type(thing) not in PLAIN and isinstance(thing, kinds)


def children_of(holder: Any, save_type: str = "checkpoint", **kwargs: Any) -> dict[Any, Any]:
    """What is trackable in a trackable or a container, by name, key or position."""
    if isinstance(holder, Trackable):
        items: Any = holder._trackable_children(save_type, **kwargs).items()
    elif isinstance(holder := unwatched(holder), Mapping):
        items = holder.items()
    else:
        items = zip(holder._fields, holder) if hasattr(holder, "_fields") else enumerate(holder)
    return {key: item for key, item in items if is_trackable(item)}


def awaited(holder: Trackable | Watched) -> Awaited:
    """What restores wait for in `holder`. It lasts as long as that does."""
    if id(holder) not in _awaited:
        _awaited[id(holder)] = {}
        weakref.finalize(holder, _awaited.pop, id(holder))
    return _awaited[id(holder)]


def forget(holder: Any, name: str) -> None:
    _awaited.get(id(holder), {}).pop(name, None)


def announce(holder: Trackable | Watched, name: str) -> None:
    waiting = _awaited.get(id(holder), {})
    if restore := waiting.get(name) or waiting.get(ANYTHING):
        restore(holder)


class Watched:
    """Stands in for a list or a dict that lacks saved items, and announces their arrival.

    The container itself remains the storage, as the program may hold it under another name too.
    """

    __slots__ = ("_container", "__weakref__")
    _container: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._container)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._container, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((self._container,), 0)


def unwatched(thing: Any) -> Any:
    return thing._container if issubclass(type(thing), Watched) else thing


def watched(container: Any) -> Watched:
    if issubclass(type(container), Watched):
        return container
    kind: Any = type(container)
    proxy: Watched = object.__new__(_watched_class(kind))
    proxy._container = container
    return proxy


_READING = "len iter reversed contains getitem delitem repr eq ne lt le gt ge add mul rmul or ror"
_ADDING = "append extend insert update setdefault __setitem__ __iadd__ __ior__"


@functools.cache
def _watched_class(kind: Any) -> type[Watched]:
    def method(name: str) -> Callable[..., Any]:
        def call(self: Watched, /, *args: Any, **kwargs: Any) -> Any:
            container, size = self._container, len(self._container)
            result = getattr(container, name)(*map(unwatched, args), **kwargs)
            is_list = isinstance(container, list)
            if name in _ADDING.split() or len(container) > size:  # a defaultdict grows when read
                if name == "__setitem__" and not is_list:
                    keys = args[:1]
                elif name in ("append", "extend", "__iadd__"):
                    keys = tuple(range(size, len(container)))
                else:
                    keys = tuple(range(len(container)) if is_list else container)
                for key in keys:
                    announce(self, str(key))
                if name in ("__getitem__", "setdefault"):
                    return container[args[0]]  # which may be watched by now
            return self if result is container else result

        return call

    names = [*(f"__{name}__" for name in _READING.split()), *_ADDING.split()]
    members: dict[str, Any] = {name: method(name) for name in names if hasattr(kind, name)}
    members["__new__"] = lambda _, *args, **kwargs: kind(*args, **kwargs)
    members["__copy__"] = lambda self: self._container.copy()
    if issubclass(kind, list):
        members["__radd__"] = lambda self, other: other + self._container
    return type(kind.__name__, (Watched,), {**members, "__slots__": ()})
