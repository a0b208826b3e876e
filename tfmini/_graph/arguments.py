"""A call's arguments, taken apart into tensors and the key that a trace is specific to."""

from __future__ import annotations

import contextlib
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.convert import as_operand, as_tensor
from tfmini._core.dtypes import DType
from tfmini._core.errors import ArgumentError, OpError, brief, must_be
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import Outline, TensorSpec, TypeSpec, acts_as_variable
from tfmini._core.tensor import Tensor, TensorLike

_BY_VALUE = (bool, int, str, bytes, type(None), DType, TensorShape, range)
TENSOR = "tensor"


class Identity:
    """Any other object in a structure key: equal to itself or its equals, and not kept alive."""

    def __init__(self, thing: Any) -> None:
        self.by_identity = isinstance(thing, TensorLike) or acts_as_variable(thing)  # == is an op
        try:
            self.hash = id(thing) if self.by_identity else hash(thing)
        except TypeError:
            raise ArgumentError(
                f"function: the {type(thing).__name__} {brief(thing)} cannot be hashed, so no "
                "trace could tell when it changes. Pass its parts, or make it a NamedTuple or "
                "frozen."
            ) from None
        # One with equals is kept, as they may come after it has gone.
        self.get: Callable[[], Any] = lambda: thing
        with contextlib.suppress(TypeError):
            if inspect.ismethod(thing):
                self.get = weakref.WeakMethod(thing)
            elif self.by_identity or type(thing).__eq__ is object.__eq__:
                self.get = weakref.ref(thing)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Identity):
            return False
        mine, theirs = self.get(), other.get()
        if mine is theirs or self.by_identity or type(mine) is not type(theirs):
            return mine is theirs and mine is not None
        try:
            return (mine == theirs) is True
        except (ValueError, TypeError):  # it holds arrays
            return False

    def __repr__(self) -> str:
        return brief(self.get())


class TraceType:
    """What an object's `__tf_tracing_type__` returns. Objects of equal types share a trace.

    Only `__eq__` and `__hash__` are used, and the traced body gets the first object itself.
    """


def _is_tensor_argument(item: Any) -> bool:
    return isinstance(item, Tensor | TensorSpec | np.ndarray | np.generic | jax.Array)


def _template(item: Any) -> Any:
    return item._template() if isinstance(item, TypeSpec) else item


def type_of(item: object) -> TypeSpec | None:
    """The type by which a ragged or sparse tensor is traced, whatever sizes its parts have."""
    typed = isinstance(item, Composite) and type(item)._type_spec is not Composite._type_spec
    return item._type_spec if isinstance(item, Composite) and typed and item._is_tensor else None


def structure_key(
    item: Any, leaves: list[Any], declared: dict[int, TensorSpec] | None = None, depth: int = 0
) -> Any:
    """All of `item` but its tensors and specs, which go to `leaves`.

    `declared` gets, by position among those, the specs that the types of composites give them.
    """
    if item.__class__ in _BY_VALUE:
        return item.__class__, item
    if item.__class__ is float or item.__class__ is complex:
        return item.__class__, repr(item)  # NaN equals itself here, and 0.0 is not -0.0
    if item.__class__ is set or item.__class__ is slice:
        return item.__class__, frozenset(item) if item.__class__ is set else repr(item)
    if declared is not None and (spec := type_of(item)):
        declared.update(enumerate(filter(None, nest.flatten(spec._template(), True)), len(leaves)))
    item, declared = _template(item), None if isinstance(item, TypeSpec) else declared
    if _is_tensor_argument(item):
        leaves.append(item if isinstance(item, TensorSpec) else as_tensor(item).__tf_tensor__())
        return TENSOR
    children = nest.children(item, expand_composites=True)
    if children is None:
        declares = getattr(type(item), "__tf_tracing_type__", None)
        own = declares and declares(item, None)
        return own if isinstance(own, TraceType) else Identity(item)
    nest.check_depth(depth)
    kind = item.spec.value_type if isinstance(item, Outline) else type(item)
    keys = tuple([structure_key(child, leaves, declared, depth + 1) for child in children])
    return kind, nest.metadata(item), keys


def covers(wide: Any, narrow: Any) -> bool:
    """Whether two keys differ at most in that the first knows less of a composite's shapes."""
    if isinstance(wide, tuple) and isinstance(narrow, tuple):
        return len(wide) == len(narrow) and all(map(covers, wide, narrow))
    return narrow.is_subtype_of(wide) if isinstance(narrow, TypeSpec) else wide == narrow


def has_specs(key: Any) -> bool:
    return isinstance(key, TypeSpec) or (isinstance(key, tuple) and any(map(has_specs, key)))


def is_dead(found: Any) -> bool:
    """Whether a structure key names an object that is gone, so that no call can match it again."""
    if isinstance(found, Identity):
        return found.get() is None
    return isinstance(found, tuple) and any(map(is_dead, found))


def with_leaves(item: Any, leaves: Iterator[Any]) -> Any:
    """`item` with other things in place of the leaves that `structure_key` finds."""
    item = _template(item)
    if _is_tensor_argument(item):
        return next(leaves)
    if (children := nest.children(item, expand_composites=True)) is None:
        return item
    return nest.rebuild(item, [with_leaves(child, leaves) for child in children])


def conform(item: Any, spec: Any, name: str) -> Any:
    """Convert an argument to the tensors that a signature asks for."""
    fits = getattr(spec, "is_compatible_with", None)
    if fits and isinstance(item, Composite) and not isinstance(spec, TensorSpec) and not fits(item):
        raise ArgumentError(f"function: `{name}` is {brief(item)}, which does not fit {spec}.")
    spec = _template(spec)
    if isinstance(spec, TensorSpec):
        if isinstance(item, TensorSpec):
            return item
        try:
            return as_operand(item, spec.dtype, "function", name)
        except OpError as error:
            raise error._reworded(after=f" The signature asks for {spec}.") from None
    wanted, found = nest.children(spec, True), nest.children(_template(item), True)
    if wanted is None:
        return item
    keys = [set(each) if isinstance(each, Mapping) else None for each in (item, spec)]
    if found is None or len(found) != len(wanted) or keys[1] not in (None, keys[0]):
        raise must_be("function", name, item, f"nested as {brief(spec)}")
    return nest.rebuild(spec, [conform(each, part, name) for each, part in zip(found, wanted)])


def check_fit(
    function: str, names: Sequence[str], specs: Sequence[TensorSpec], leaves: Sequence[Any]
) -> None:
    """Raise unless each tensor fits its spec, and each named size is one size."""
    named: dict[str, tuple[int, str]] = {}
    for name, spec, leaf in zip(names, specs, leaves):
        if not spec.is_compatible_with(leaf):
            raise ArgumentError(
                f"{function}: `{name}` is {leaf.dtype.name} of shape {leaf.shape}, which does not "
                f"fit {spec}. Cast or reshape it, or put None in the signature."
            )
        for axis, size_name in spec._names.items():
            if (size := leaf.shape[axis]) is not None:
                first, where = named.setdefault(size_name, (size, name))
                if first != size:
                    raise ArgumentError(
                        f"{function}: the size {size_name!r} is {first} in `{where}`, but {size} "
                        f"in `{name}`. One name is one size; write None for sizes that may differ."
                    )


class Parameters:
    """A Python signature, which gives every spelling of a call one form."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.name = name
        try:
            self.signature = inspect.signature(function)
        except ValueError:  # a builtin
            self.signature = inspect.signature(lambda *args, **kwargs: None)

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool = False
    ) -> dict[str, Any]:
        """The arguments by name, defaults included. Those of *args are named args_0 and so on."""
        bind = self.signature.bind_partial if partial else self.signature.bind
        try:
            bound = bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}.") from None
        bound.apply_defaults()
        named = {}
        for name, item in bound.arguments.items():
            kind = self.signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                named.update({f"*{name}_{position}": each for position, each in enumerate(item)})
            elif kind is inspect.Parameter.VAR_KEYWORD:
                named.update(sorted(item.items()))
            else:
                named[name] = item
        return named

    def unbind(self, named: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = [], {}
        for name, item in named.items():
            parameter = self.signature.parameters.get(name)
            if name[0] == "*" or (parameter and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD):
                args.append(item)
            else:
                kwargs[name] = item
        return args, kwargs
