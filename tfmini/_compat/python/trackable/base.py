"""Trackables, and what Keras 2 builds on them."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

from tfmini._checkpoint.objects import Walk
from tfmini._checkpoint.restoration import SavedSlot
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import AutoTrackable, Trackable, no_automatic_dependency_tracking


class TrackableReference(NamedTuple):
    name: str
    ref: object


def paths_of(walk: Walk) -> list[tuple[TrackableReference, ...]]:
    """The shortest way from the root to each object."""
    paths: dict[int, tuple[TrackableReference, ...]] = {0: ()}
    for parent, edges in enumerate(walk.edges):
        for name, child in edges.items():
            step = TrackableReference(str(name), walk.things[child])
            paths.setdefault(child, (*paths[parent], step))
    return [paths.get(at, ()) for at in range(len(walk.things))]


class ByIdentity(collections.UserDict[Any, Any]):
    """A mapping whose keys may be unhashable."""

    def __getitem__(self, key: object) -> object:
        return self.data[id(key)]


class ObjectGraphView:
    def __init__(self, root: Trackable) -> None:
        self.root = root

    def breadth_first_traversal(self) -> tuple[list[object], ByIdentity]:
        walk = Walk(self.root)
        return walk.things, ByIdentity(zip(map(id, walk.things), paths_of(walk)))


class CheckpointInitialValueCallable:
    """An initializer that gives the saved value of an optimizer's slot."""

    def __init__(self, checkpoint_position: SavedSlot) -> None:
        self.checkpoint_position = checkpoint_position

    def __call__(self, shape: object = None, dtype: object = None) -> Tensor:
        return self.checkpoint_position.value()


def _delegated(name: str) -> Callable[..., object]:
    return lambda self, *args, **kwargs: getattr(self._trackable, name)(*args, **kwargs)


class DelegatingTrackableMixin:
    """Is saved as the object that it wraps, so that either restores the other's checkpoints."""

    def __init__(self, trackable_obj: Trackable) -> None:
        vars(self)["_trackable"] = trackable_obj

    def _trackable_root(self) -> Trackable | None:
        return vars(self).get("_trackable")

    _trackable_children = _delegated("_trackable_children")
    _track_trackable = _delegated("_track_trackable")
    _lookup_dependency = _delegated("_lookup_dependency")


def register_session_provider(session_provider: object) -> None:
    """A checkpoint is never restored through a session."""
