"""Python's `inspect`, seeing through TensorFlow's decorators."""

from __future__ import annotations

import inspect as _inspect
from inspect import *  # noqa: F403

from tfmini._compat.python.util import tf_decorator


def getfullargspec(obj: tf_decorator.Target) -> _inspect.FullArgSpec:  # type: ignore[no-redef]
    decorators, target = tf_decorator.unwrap(obj)
    given = (each.decorator_argspec for each in decorators if each.decorator_argspec)
    return (next(given, None) or _inspect.getfullargspec(target))._replace(annotations={})
