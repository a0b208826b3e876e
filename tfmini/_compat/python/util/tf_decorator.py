"""Decorators through which libraries can see the function inside."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

from tfmini._graph.function import BoundFunction, Function
from tfmini._saved_model.structures import signature_of

Target: TypeAlias = Callable[..., Any]


class TFDecorator(NamedTuple):
    decorator_name: str | None
    decorated_target: Target
    decorator_argspec: inspect.FullArgSpec | None = None


def make_decorator(
    target: Target,
    decorator_func: Target,
    decorator_name: str | None = None,
    decorator_doc: str = "",
    decorator_argspec: inspect.FullArgSpec | None = None,
) -> Target:
    """Make `decorator_func` look like `target`, or have the parameters that are given."""
    own = dict(vars(decorator_func))
    functools.update_wrapper(decorator_func, target, updated=())
    shared = vars(target) if isinstance(target, FunctionType) else {}
    members = vars(decorator_func)
    members.update(shared | own, __wrapped__=target)
    members["_tf_decorator"] = TFDecorator(decorator_name, target, decorator_argspec)
    if decorator_argspec is not None:
        names, *rest = decorator_argspec
        is_bound = inspect.ismethod(unwrap(target)[1]) and names[:1] == ["self"]
        members["__signature__"] = signature_of([names[is_bound:], *rest])
    decorator_func.__doc__ = decorator_doc or decorator_func.__doc__
    return decorator_func


def contextmanager(target: Target) -> Target:
    return make_decorator(target, contextlib.contextmanager(target))


def _outermost(obj: Target) -> TFDecorator | None:
    function = getattr(obj, "__func__", obj) if inspect.ismethod(obj) else obj
    if isinstance(function, Function):
        found: object = TFDecorator("function", function.python_function)
    elif getattr(function, "__globals__", {}).get("__name__") == "tfmini._core.dispatch":
        found = TFDecorator("dispatch", inspect.unwrap(function))
    else:
        found = getattr(function, "_tf_decorator", None)
    if not isinstance(found, TFDecorator):
        return None
    if inspect.ismethod(obj) and hasattr(inner := found.decorated_target, "__get__"):
        return found._replace(decorated_target=inner.__get__(obj.__self__))
    return found


def unwrap(maybe_tf_decorator: Target) -> tuple[list[TFDecorator], Target]:
    """The decorators, outermost first, and what is inside them all."""
    decorators, target = [], maybe_tf_decorator
    while (found := _outermost(target)) is not None:
        decorators.append(found)
        target = found.decorated_target
    return decorators, target
