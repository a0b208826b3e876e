"""Objects that hold variables, and how a restore hears of those that they get later."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

# By an attribute's name or an item's key, what to call once that is set.
Awaited = dict[str, Callable[[Any], None]]

# Kept apart from the objects, so that `vars`, copies and pickles of them show nothing of it.
_awaited: dict[int, Awaited] = {}


class Trackable:
    """An object whose attributes a checkpoint follows."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if _awaited:
            announce(self, name)

    def _checkpoint_root(self) -> Any:
        """Another object whose attributes are saved as if they were this one's."""
        return None


def awaited(holder: Trackable | Watched) -> Awaited:
    """What restores wait for in `holder`. It lasts as long as that does."""
    if id(holder) not in _awaited:
        _awaited[id(holder)] = {}
        weakref.finalize(holder, _awaited.pop, id(holder))
    return _awaited[id(holder)]


def forget(holder: Any, name: str) -> None:
    _awaited.get(id(holder), {}).pop(name, None)


def announce(holder: Trackable | Watched, name: str) -> None:
    if restore := _awaited.get(id(holder), {}).get(name):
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
