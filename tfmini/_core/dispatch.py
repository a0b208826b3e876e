"""Public ops on other things than dense tensors.

A call with a composite goes to a handler, which is written in ops on its parts. So graphs, tapes
and engines see only dense tensors.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from tfmini._core import tracebacks
from tfmini._core.context import context

F = TypeVar("F", bound=Callable[..., Any])
Handlers: TypeAlias = dict[type, Callable[..., Any]]

_of_function: dict[Callable[..., Any], Handlers] = {}
_of_elementwise: Handlers = {}
_handled: set[type] = set()  # by any op
_plain: set[type] = set()  # classes that have been seen, and from which no dispatch follows
_LISTS, _MOST_CLASSES = frozenset([list, tuple]), 1024
# Asked first, with (op, args, kwargs), about a call on what says `is_tensor_like` and is no tensor.
_foreign: list[Callable[[Callable[..., Any], Any, Any], object]] = []


def dispatchable(function: F) -> F:
    """Make a public op: one that `dispatch_for` can extend, and whose `name` names its result."""
    return _public(function, {})


def elementwise_dispatchable(function: F) -> F:
    """`dispatchable`, for an op on each element apart, whose tensor arguments broadcast."""
    return _public(function, _of_elementwise)


def dispatch_for(function: Callable[..., object], *types: type) -> Callable[[F], F]:
    """Handle the calls of `function` in which an argument, or an item of one, is of `types`.

    The handler gets every argument but `name`, by keyword, with the defaults filled in. If it
    returns NotImplemented, the call goes on to the next handler, and last to `function` itself.
    A subclass is handled as its nearest base is.
    """

    def register(handler: F) -> F:
        _of_function[function].update(dict.fromkeys(types, lambda _, named: handler(**named)))
        _handled.update(types)
        _plain.clear()
        return handler

    return register


def dispatch_for_elementwise(*types: type) -> Callable[[F], F]:
    """Handle all elementwise ops that have no handler of their own: `handler(function, named)`."""

    def register(handler: F) -> F:
        _of_elementwise.update(dict.fromkeys(types, handler))
        _handled.update(types)
        _plain.clear()
        return handler

    return register


def dispatch_for_foreign(handler: Callable[[Callable[..., Any], Any, Any], object]) -> None:
    """Handle every op on another library's symbolic tensors, such as those of Keras 2."""
    _foreign[:] = [handler]


def _public(function: F, shared: Handlers) -> F:
    own: Handlers = {}
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    name_at = parameters.index("name") if "name" in parameters else sys.maxsize

    def in_full(args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
        kinds = _kinds((*args, *kwargs.values())) if own or shared or _foreign else ()
        for ask in _foreign if kinds and any(hasattr(k, "is_tensor_like") for k in kinds) else ():
            if (result := ask(public, args, kwargs)) is not NotImplemented:
                return result
        for handler in _matching(own, shared, kinds) if kinds else ():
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
            if own or shared or _foreign:
                for argument in args:
                    kind = argument.__class__
                    if kind not in _plain or (
                        kind in _LISTS and not _plain.issuperset(map(type, argument))
                    ):
                        return in_full(args, kwargs)
            return function(*args)
        except Exception as error:
            tracebacks.hide_own_frames(error)
            raise

    _of_function[public] = own
    return cast(F, public)


def _kinds(arguments: tuple[Any, ...]) -> list[type]:
    """The classes of the arguments, and of their items, that someone may handle."""
    kinds: list[type] = []
    for argument in arguments:
        kind = argument.__class__
        if kind in _LISTS:
            kinds += set(map(type, argument)) - _plain
        if kind not in _plain:
            kinds.append(kind)
    for kind in kinds:
        is_plain = _handled.isdisjoint(kind.__mro__) and not hasattr(kind, "is_tensor_like")
        if is_plain and len(_plain) < _MOST_CLASSES:  # which it keeps alive
            _plain.add(kind)
    return kinds


def _matching(own: Handlers, shared: Handlers, kinds: Sequence[type]) -> list[Callable[..., Any]]:
    found = (
        next((table[base] for base in kind.__mro__ if base in table), None)
        for table in (own, shared)
        for kind in kinds
    )
    return list(filter(None, found))


_signature = functools.cache(inspect.signature)


def _by_name(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}: {error}.") from None
    bound.apply_defaults()
    return {key: value for key, value in bound.arguments.items() if key != "name"}
