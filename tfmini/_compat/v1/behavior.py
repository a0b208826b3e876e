"""The switches between TensorFlow 1's behaviour and TensorFlow 2's."""

from __future__ import annotations

import sys

import tfmini as tf
from tfmini._core.context import context
from tfmini._core.shapes import Dimension
from tfmini._graph.v1 import graph as v1

_ITEM, _ITER = tf.TensorShape.__getitem__, tf.TensorShape.__iter__


def _is_users() -> bool:
    """Whether the caller's caller is outside tfmini, whose own code needs plain sizes."""
    return not sys._getframe(2).f_globals.get("__name__", "").startswith(("tfmini.", "keras."))


def _old_item(shape: tf.TensorShape, key: int | slice) -> object:
    found = _ITEM(shape, key)
    return Dimension(found) if not isinstance(key, slice) and _is_users() else found


def _old_iter(shape: tf.TensorShape) -> object:
    return map(Dimension, _ITER(shape)) if _is_users() else _ITER(shape)


def disable_v2_tensorshape() -> None:
    """From now on the items of a TensorShape are Dimensions, which have a `value`."""
    tf.TensorShape.__getitem__, tf.TensorShape.__iter__ = _old_item, _old_iter  # type: ignore[method-assign, assignment]


def enable_v2_tensorshape() -> None:
    """From now on they are integers and None again."""
    tf.TensorShape.__getitem__, tf.TensorShape.__iter__ = _ITEM, _ITER  # type: ignore[method-assign]


def enable_eager_execution(
    config: object = None, device_policy: None = None, execution_mode: None = None
) -> None:
    """From now on run ops at once, as is the default."""
    if context.graph is type(context).graph:
        context.graph = None
    type(context).graph = None


def disable_v2_behavior() -> None:
    """disable_eager_execution and disable_v2_tensorshape, with TensorFlow 1's seeds in branches."""
    v1.disable_eager_execution()
    disable_v2_tensorshape()
    v1.Graph.seeds_branches = True


def enable_v2_behavior() -> None:
    """Undo disable_v2_behavior."""
    enable_eager_execution()
    enable_v2_tensorshape()
    v1.Graph.seeds_branches = False


def executing_eagerly_outside_functions() -> bool:
    """Whether there is no tf.Graph around the functions that are being traced."""
    return v1.enclosing_graph() is None
