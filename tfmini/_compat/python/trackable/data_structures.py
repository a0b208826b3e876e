"""The proxies through which Keras 2 finds the layers in an attribute's list, tuple or dict."""

from __future__ import annotations

import collections
import copy
from collections.abc import Iterator, Mapping
from typing import Any

from tfmini._core import trackable as base
from tfmini._core.trackable import NoDependency, Trackable, Watched, unwatched
from tfmini._ops.variables import Variable


def _leaves(container: Any, seen: set[int]) -> Iterator[Any]:
    seen.add(id(container))
    is_mapping = isinstance(container, Mapping)
    for item in [container[key] for key in sorted(container, key=str)] if is_mapping else container:
        if not isinstance(item := unwatched(item), list | tuple | dict):
            yield item
        elif id(item) not in seen:
            yield from _leaves(item, seen)


def _gathered(name: str, *trainable: bool) -> property:
    def weights(self: TrackableDataStructure) -> list[Variable]:
        own = [x for x in self._values if isinstance(x, Variable) and x.trainable in trainable]
        holders = (x for x in self._values if isinstance(x, Trackable))
        return [weight for holder in holders for weight in getattr(holder, name, ())] + own

    return property(weights)


class TrackableDataStructure(Watched, Trackable):
    """It wraps nothing inside: `_values` looks through nested containers each time."""

    @property
    def _values(self) -> list[Any]:
        return list(_leaves(self._container, set()))

    @property
    def layers(self) -> list[object]:
        return [each for each in self._values if hasattr(type(each), "trainable_weights")]

    weights = variables = _gathered("variables", True, False)
    trainable_weights = trainable_variables = _gathered("trainable_variables", True)
    non_trainable_weights = non_trainable_variables = _gathered("non_trainable_variables", False)

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        return base.children_of(self._container)

    def _lookup_dependency(self, name: str, cached_dependencies: object = None) -> object:
        found = (item for key, item in self._trackable_children().items() if str(key) == name)
        return wrap(next(found, None))

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return wrap, (self._container,)

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        made = wrap(copy.deepcopy(self._container, memo))
        return memo.setdefault(id(self), made)  # one of its items may have led back to it


ListWrapper = base.proxy_class(list, TrackableDataStructure, list)
_DictWrapper = base.proxy_class(dict, TrackableDataStructure)


def wrap(value: object) -> Any:
    """A proxy for a container that may come to hold layers, and anything else as it is."""
    if isinstance(value, NoDependency | Trackable):
        return value.value if isinstance(value, NoDependency) else value
    kind: Any = type(value := unwatched(value))
    if kind is list:
        made: Any = list.__new__(ListWrapper)
    elif kind in (dict, collections.OrderedDict):
        made = object.__new__(base.proxy_class(kind, TrackableDataStructure))
    elif isinstance(value, tuple) and any(isinstance(wrap(item), Trackable) for item in value):
        made = tuple.__new__(base.proxy_class(kind, TrackableDataStructure, tuple), value)
    else:
        return value
    made._container = value
    return made


def sticky_attribute_assignment(trackable: Any, name: str, value: object) -> object:
    """What to set an attribute to, for a class whose __setattr__ passes AutoTrackable's by."""
    if not getattr(trackable, "_self_by_name", True):
        children = base.AutoTrackable._trackable_children(trackable)
        vars(trackable).update({base.NAMED: children, "_self_by_name": True})
    wrapped = wrap(value)
    if isinstance(wrapped, Trackable) and not isinstance(value, NoDependency):
        return trackable._track_trackable(wrapped, name, overwrite=True)
    vars(trackable).get(base.NAMED, {}).pop(name, None)
    return wrapped
