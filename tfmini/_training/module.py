"""Module, which finds the variables that it holds, and name_scope."""

from __future__ import annotations

import collections
import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tfmini._core import hooks, nest
from tfmini._core.context import context
from tfmini._core.errors import must_be
from tfmini._core.trackable import NAMED, PLAIN, AutoTrackable, Trackable, unwatched, wraps_variable
from tfmini._graph import autograph
from tfmini._ops.variables import Variable


class name_scope:
    """Put a prefix before the names of the variables made in a block.

    A name that ends in a slash replaces the enclosing prefix, and an empty one clears it.

    >>> with tf.name_scope("encoder") as prefix:
    ...     prefix, tf.Variable(1.0, name="w").name
    ('encoder/', 'encoder/w:0')
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise must_be("name_scope", "name", name, "a string")
        self.name = name
        self._outer: list[str] = []

    def __enter__(self) -> str:
        self._outer.append(context.scope)
        whole = not self.name or self.name.endswith("/")
        context.scope = self.name if whole else f"{context.scope}{self.name}/"
        return context.scope

    def __exit__(self, *_: object) -> None:
        context.scope = self._outer.pop()


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<!^)(?=[A-Z][a-z])", "_", name).lower()


class Module(AutoTrackable):
    """A named holder of variables and other modules, in attributes and their lists and dicts.

    >>> class Scale(tf.Module):
    ...     @tf.Module.with_name_scope
    ...     def __call__(self, x):
    ...         if not self.variables:
    ...             self.w = tf.Variable(tf.ones_like(x), name="w")
    ...         return self.w * x
    >>> scale = Scale()
    >>> _ = scale([1.0, 2.0])
    >>> [v.name for v in scale.trainable_variables]
    ['scale/w:0']
    """

    _TF_MODULE_IGNORED_PROPERTIES: frozenset[str] = frozenset([NAMED])  # hold none of its parts

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = snake_case(type(self).__name__)
        elif not (isinstance(name, str) and name.isidentifier()):
            raise must_be("Module", "name", name, "an identifier such as 'dense_1'")
        self._name, self._name_scope = name, f"{context.scope}{name}/"

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> name_scope:
        """The scope in which the module was made, followed by its own name."""
        return name_scope(self._name_scope)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its own variables in the order of their attributes' names, then its submodules'."""
        return tuple(_variables(self))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple([v for v in _variables(self) if v.trainable])

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple([v for v in _variables(self) if not v.trainable])

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The modules that it holds, at any depth."""
        return tuple([part for part in _parts(self) if isinstance(part, Module)])

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[object], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[object]:
        """The leaves of its attributes that `predicate` picks: each once, or by every path."""
        seen = {id(self)}

        def below(module: Module, path: tuple[object, ...], above: set[int]) -> Iterator[object]:
            attributes, modules = _attributes(module), []
            for name in sorted(attributes, key=attribute_traversal_key):
                for steps, leaf in nest.with_paths(attributes[name], expand_composites):
                    if with_path or id(leaf) not in seen:
                        seen.add(id(leaf))
                        if predicate is None or predicate(leaf):
                            yield ((*path, name, *steps), leaf) if with_path else leaf
                        if recursive and isinstance(leaf, Module) and id(leaf) not in above:
                            modules.append((leaf, (*path, name, *steps), above | {id(leaf)}))
            for each in modules:
                yield from below(*each)

        return below(self, (), {id(self)})

    def _repr_html_(self) -> str | None:
        return hooks.html(self)

    @classmethod
    def with_name_scope(cls, method: Callable[..., object]) -> Callable[..., Any]:
        """Decorate a method so that it runs in its module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: object, **kwargs: object) -> Any:
            with self.name_scope:
                body = method if context.graph is None else autograph.converted(method)
                return body(self, *args, **kwargs)

        return scoped


def _attributes(module: Module) -> dict[str, object]:
    return {k: v for k, v in vars(module).items() if k not in module._TF_MODULE_IGNORED_PROPERTIES}


def _variables(root: Module) -> list[Variable]:
    return [part for part in _parts(root) if not isinstance(part, Module)]


def _parts(root: Module) -> Iterator[Variable | Module]:
    """Each variable and module below `root` once, in TensorFlow's order. Keras's count too."""
    seen: dict[int, Any] = {id(root): root}
    modules = [root]
    while modules:
        found, stack = [], _values(_attributes(modules.pop()))[::-1]
        while stack:
            item = stack.pop()
            if type(item) in PLAIN or id(item := unwatched(item)) in seen:
                continue
            seen[id(item)] = item
            if isinstance(item, Variable):
                yield item
            elif wraps_variable(type(item)):
                if item._value is None or id(item._value) not in seen:
                    seen[id(item._value)] = item._value
                    yield item
            elif isinstance(item, Module):
                yield item
                found.append(item)
            elif isinstance(item, list | tuple | collections.deque):
                stack += reversed(item)
            elif isinstance(item, Trackable) and hasattr(type(item), "trainable_variables"):
                stack += reversed(item.variables)  # type: ignore[attr-defined]
            elif isinstance(item, Mapping):
                stack += _values(item)[::-1]
        modules += found[::-1]


def _values(mapping: Mapping[Any, Any]) -> list[Any]:
    keys = list(mapping)
    with contextlib.suppress(TypeError):  # keys that have no order stay as they were inserted
        keys = sorted(keys)
    return [mapping[key] for key in keys]
