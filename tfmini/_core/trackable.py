"""Trackable: whatever checkpoints and SavedModels follow, and how a restore hears of late arrivals.

The methods have TensorFlow's names, since Keras overrides them.
"""

from __future__ import annotations

import collections
import functools
import operator
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

if TYPE_CHECKING:
    from tfmini._core.tensor import Tensor, TensorLike

VARIABLE_VALUE = "VARIABLE_VALUE"  # the name of a variable's one tensor
ANYTHING = "*"  # in place of a name: whatever arrives
NAMED = "_self_unconditional_dependency_names"
T = TypeVar("T")
PLAIN = frozenset({str, bytes, int, float, bool, type(None)})

# By an attribute's name or an item's key, what to call once that is set.
Awaited = dict[str, Callable[[Any], None]]

# Kept apart from the objects, so that `vars`, copies and pickles of them show nothing of it.
_awaited: dict[int, Awaited] = {}


def wraps_variable(kind: type) -> bool:
    """Whether this is the class of Keras's variables, which keep a tf.Variable in `_value`."""
    return hasattr(kind, "_should_act_as_resource_variable") and not hasattr(kind, "read_value")


class NoDependency:
    """Around a value that is assigned to an attribute: no checkpoint is to follow it."""

    def __init__(self, value: object) -> None:
        self.value = value


class Trackable:
    """An object with state to save, or with children that have some."""

    __slots__ = ()
    _state_is_optional: ClassVar[bool] = False  # a checkpoint without it still counts as a match
    _object_identifier = "_generic_user_object"  # what a SavedModel calls its kind
    _self_setattr_tracking = True  # Keras turns it off while it sets attributes to be left out
    _self_unconditional_dependency_names: Mapping[str, object] = {}  # children given by name

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if wraps_variable(cls):  # Keras may give it its variable later, which a restore must hear
            cls.__setattr__ = _set_and_announce  # type: ignore[method-assign, assignment]

    def _trackable_children(self, save_type: str = "checkpoint", **_: object) -> dict[str, Any]:
        """Other trackables, and lists, tuples and dicts of them, by name."""
        return dict(self._self_unconditional_dependency_names)

    def _track_trackable(self, trackable: T, name: str, overwrite: bool = False) -> T:
        """Make `trackable` a child, whether or not it is an attribute."""
        if self._self_unconditional_dependency_names.get(name, trackable) is trackable or overwrite:
            vars(self).setdefault(NAMED, {})[name] = trackable
            self._handle_deferred_dependencies(name, trackable)
            return trackable
        raise ValueError(f"{name!r} is another child already. Rename it, or pass overwrite=True.")

    def _handle_deferred_dependencies(self, name: str, trackable: object) -> None:
        announce(self, name)

    def _delete_tracking(self, name: str) -> None:
        vars(self).get(NAMED, {}).pop(name, None)

    def _lookup_dependency(self, name: str, cached_dependencies: object = None) -> object:
        return self._self_unconditional_dependency_names.get(name)

    def _add_variable_with_custom_getter(
        self, name: str, getter: Callable[..., T], overwrite: bool = False, **kwargs: object
    ) -> T:
        made = getter(name=name, **kwargs)
        # Keras 2 lets a weight have no name, and then only an attribute gives it one.
        return made if name is None else self._track_trackable(made, name, overwrite)

    def _maybe_initialize_trackable(self) -> None:
        """There is nothing to set up."""

    def _no_dependency(self, value: T) -> T:
        return cast(T, NoDependency(value))

    @property
    def _setattr_tracking(self) -> bool:
        return self._self_setattr_tracking

    @_setattr_tracking.setter
    def _setattr_tracking(self, value: bool) -> None:
        vars(self)["_self_setattr_tracking"] = value

    def _serialize_to_tensors(self) -> Mapping[str, TensorLike]:
        """Its own state, by name."""
        return {}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> object:
        """Take back what `_serialize_to_tensors` gave."""
        raise NotImplementedError

    def _trackable_root(self) -> Any:
        """Another object whose children are saved as if they were this one's."""
        return None


def _set_and_announce(holder: Trackable, name: str, value: object) -> None:
    object.__setattr__(holder, name, value)
    if _awaited:
        announce(holder, name)


class AutoTrackable(Trackable):
    """A trackable whose children are its attributes, and whatever it is given by name."""

    _self_untracked: frozenset[str] = frozenset()
    _self_by_name = False  # it sets attributes past __setattr__, and names those to be followed

    def __setattr__(self, name: str, value: object) -> None:
        if value.__class__ is NoDependency or not self._self_setattr_tracking:
            vars(self)["_self_untracked"] = self._self_untracked | {name}
            value = value.value if value.__class__ is NoDependency else value
        elif self._self_by_name and is_trackable(value):
            self._track_trackable(value, name, overwrite=True)
        super().__setattr__(name, value)
        if self._self_unconditional_dependency_names and not self._self_by_name:
            Trackable._delete_tracking(self, name)  # the attribute stands for it from now on
        if _awaited:
            announce(self, name)

    def _track_trackable(self, trackable: T, name: str, overwrite: bool = False) -> T:
        if name in self._self_untracked:
            vars(self)["_self_untracked"] = self._self_untracked - {name}
        return super()._track_trackable(trackable, name, overwrite)

    def _delete_tracking(self, name: str) -> None:
        super()._delete_tracking(name)
        if name in vars(self):
            vars(self)["_self_untracked"] = self._self_untracked | {name}

    def _lookup_dependency(self, name: str, cached_dependencies: object = None) -> object:
        return AutoTrackable._trackable_children(self).get(name)

    def _trackable_children(self, save_type: str = "checkpoint", **_: object) -> dict[str, Any]:
        found = dict(vars(self))
        if save_type != "checkpoint":  # methods that are tf.functions
            shared = {k: v for kind in type(self).__mro__[::-1] for k, v in vars(kind).items()}
            found |= {k: getattr(self, k) for k, v in shared.items() if isinstance(v, Trackable)}
        if self._self_by_name:
            functions = {k for k, v in found.items() if hasattr(type(v), "get_concrete_function")}
            found = {k: found[k] for k in found if k in functions and save_type != "checkpoint"}
        found.pop(NAMED, None)
        own = {k: v for k, v in found.items() if is_trackable(v) and k not in self._self_untracked}
        return own | super()._trackable_children()


def no_automatic_dependency_tracking(method: Callable[..., object]) -> Callable[..., Any]:
    """Decorate a method, so that no checkpoint follows the new attributes that it sets."""

    @functools.wraps(method)
    def untracked(self: AutoTrackable, *args: object, **kwargs: object) -> Any:
        before, tracking = set(vars(self)), getattr(self, "_self_setattr_tracking", True)
        vars(self)["_self_setattr_tracking"] = False
        try:
            return method(self, *args, **kwargs)
        finally:
            new = vars(self).keys() - before - vars(self).get(NAMED, {}).keys()
            left_out = getattr(self, "_self_untracked", frozenset()) | new
            vars(self).update(_self_setattr_tracking=tracking, _self_untracked=left_out)

    return untracked


def is_trackable(thing: object) -> bool:
    kinds = Trackable, list, tuple, Mapping, collections.deque
    return type(thing) not in PLAIN and isinstance(thing, kinds)


def children_of(holder: object, save_type: str = "checkpoint", **kwargs: object) -> dict[Any, Any]:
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


def forget(holder: object, name: str) -> None:
    _awaited.get(id(holder), {}).pop(name, None)


def announce(holder: Trackable | Watched, name: str) -> None:
    waiting = _awaited.get(id(holder), {})
    if restore := waiting.get(name) or waiting.get(ANYTHING):
        restore(holder)


class Watched:
    """Stands in for a list or a dict that lacks saved items, and announces their arrival.

    The container itself remains the storage, as the program may hold it under another name too.
    """

    _container: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._container)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._container, name)

    def __reduce_ex__(self, protocol: object) -> Any:
        return operator.getitem, ((self._container,), 0)


def unwatched(thing: Any) -> Any:
    return thing._container if issubclass(type(thing), Watched) else thing


def watched(container: Any) -> Watched:
    if issubclass(type(container), Watched):
        return container
    kind: Any = type(container)
    proxy: Watched = object.__new__(proxy_class(kind, Watched))
    proxy._container = container
    return proxy


_READING = "len iter reversed contains getitem delitem repr eq ne lt le gt ge add mul rmul or ror"
_OF_LISTS = "clear copy count index pop remove reverse sort __imul__"  # a base would answer these
_ADDING = "append extend insert update setdefault __setitem__ __iadd__ __ior__"


@functools.cache
def proxy_class(kind: Any, *bases: type) -> Any:
    def method(name: str) -> Callable[..., Any]:
        def call(self: Watched, /, *args: object, **kwargs: object) -> Any:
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

    names = [*(f"__{name}__" for name in _READING.split()), *f"{_ADDING} {_OF_LISTS}".split()]
    members: dict[str, Any] = {name: method(name) for name in names if hasattr(kind, name)}
    members["__new__"] = lambda _, *args, **kwargs: kind(*args, **kwargs)
    members["__copy__"] = lambda self: self._container.copy()
    if issubclass(kind, list):
        members["__radd__"] = lambda self, other: other + self._container
    return type(kind.__name__, bases, members)
