"""Public ops on other things than dense tensors.

A call with a composite goes to a handler, which is written in ops on its parts. So graphs, tapes
and engines see only dense tensors.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar, cast

from tfmini._core.context import context

F = TypeVar("F", bound=Callable[..., Any])
Handlers: TypeAlias = dict[type, Callable[..., Any]]

_of_function: dict[Callable[..., Any], Handlers] = {}
_of_elementwise: Handlers = {}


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
        return handler

    return register


def dispatch_for_elementwise(*types: type) -> Callable[[F], F]:
    """Handle all elementwise ops that have no handler of their own: `handler(function, named)`."""

    def register(handler: F) -> F:
        _of_elementwise.update(dict.fromkeys(types, handler))
        return handler

    return register


def _public(function: F, shared: Handlers) -> F:
    own: Handlers = {}
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    name_at = parameters.index("name") if "name" in parameters else None

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if own or shared:
            given = (*args, *kwargs.values()) if kwargs else args
            for table in (own, shared):
                for handler in _matching(table, given) if table else ():
                    result = handler(public, _by_name(function, args, kwargs))
                    if result is not NotImplemented:
                        return result
        if name_at is None or not (kwargs or len(args) > name_at) or context.graph is None:
            return function(*args, **kwargs)
        graph, name = context.graph, args[name_at] if len(args) > name_at else kwargs.get("name")
        first = len(graph.nodes)
        result = function(*args, **kwargs)
        if isinstance(name, str) and name:
            graph.name_last(first, result, name)
        return result

    _of_function[public] = own
    return cast(F, public)


def _matching(table: Handlers, arguments: Iterable[object]) -> list[Callable[..., Any]]:
    found = []
    for argument in arguments:
        kind = argument.__class__
        if kind in table:
            found.append(table[kind])
        elif kind is list or kind is tuple:
            found += [table[each] for each in table.keys() & map(type, cast(list, argument))]
    return found


_signature = functools.cache(inspect.signature)


def _by_name(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}: {error}.") from None
    bound.apply_defaults()
    return {key: value for key, value in bound.arguments.items() if key != "name"}
