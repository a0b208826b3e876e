"""Public ops on other things than dense tensors.

A call with a composite goes to a handler, which is written in ops on its parts. So graphs, tapes
and engines see only dense tensors.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from tfmini._core import tracebacks
from tfmini._core.context import context

F = TypeVar("F", bound=Callable[..., Any])
Handlers: TypeAlias = dict[type, Callable[..., Any]]

_of_function: dict[Callable[..., Any], Handlers] = {}
_of_elementwise: Handlers = {}
_handled: set[type] = set()  # by any op
_LISTS = frozenset([list, tuple])


def dispatchable(function: F) -> F:
    """Make a public op: one that `dispatch_for` can extend, and whose `name` names its result."""
    return _public(function, {})


def elementwise_dispatchable(function: F) -> F:
    """`dispatchable`, for an op on each element apart, whose tensor arguments broadcast."""
    return _public(function, _of_elementwise)


def dispatch_for(function: Callable[..., Any], *types: type) -> Callable[[F], F]:
    """Handle the calls of `function` in which an argument, or an item of one, is of `types`.

    The handler gets every argument but `name`, by keyword, with the defaults filled in. If it
    returns NotImplemented, the call goes on to the next handler, and last to `function` itself.
    """

    def register(handler: F) -> F:
        _of_function[function].update(dict.fromkeys(types, lambda _, named: handler(**named)))
        _handled.update(types)
        return handler

    return register


def dispatch_for_elementwise(*types: type) -> Callable[[F], F]:
    """Handle all elementwise ops that have no handler of their own: `handler(function, named)`."""

    def register(handler: F) -> F:
        _of_elementwise.update(dict.fromkeys(types, handler))
        _handled.update(types)
        return handler

    return register


def _public(function: F, shared: Handlers) -> F:
    own: Handlers = {}
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    name_at = parameters.index("name") if "name" in parameters else sys.maxsize

    def in_full(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for handler in _matching(own, shared, args, kwargs) if own or shared else ():
            result = handler(public, _by_name(function, args, kwargs))
            if result is not NotImplemented:
                return result
        graph = context.graph
        name = args[name_at] if len(args) > name_at else kwargs.get("name")
        if graph is None or not (isinstance(name, str) and name):
            return function(*args, **kwargs)
        first = len(graph.nodes)
        result = function(*args, **kwargs)
        graph.name_last(first, result, name)
        return result

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        try:
            if kwargs or len(args) > name_at:
                return in_full(args, kwargs)
            if own or shared:
                for argument in args:
                    kind = argument.__class__
                    if kind in _handled or (
                        kind in _LISTS and not _handled.isdisjoint(map(type, argument))
                    ):
                        return in_full(args, kwargs)
            return function(*args)
        except Exception as error:
            tracebacks.hide_own_frames(error)
            raise

    _of_function[public] = own
    return cast(F, public)


def _matching(
    own: Handlers, shared: Handlers, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Callable[..., Any]]:
    kinds: list[type] = []
    for argument in (*args, *kwargs.values()) if kwargs else args:
        kind = argument.__class__
        if kind in _LISTS:
            kinds += set(map(type, argument))
        elif kind in own or kind in shared:
            kinds.append(kind)
    if not kinds:
        return []
    return [table[kind] for table in (own, shared) for kind in kinds if kind in table]


_signature = functools.cache(inspect.signature)


def _by_name(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}: {error}.") from None
    bound.apply_defaults()
    return {key: value for key, value in bound.arguments.items() if key != "name"}
