"""Saved functions as tf.functions, whose body runs the saved trace that fits the call."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core import nest
from tfmini._core.errors import ArgumentError, OpError, brief
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import converts_to_tensor
from tfmini._graph.concrete import ConcreteFunction, narrowed
from tfmini._graph.function import Function
from tfmini._saved_model.library import Library, parsing
from tfmini._saved_model.structures import (
    decode,
    flat_specs,
    flat_tensors,
    packed,
    signature_of,
)


class _Misfit(Exception):
    """A call does not fit a trace."""


def _python_signature(spec: Any) -> inspect.Signature:
    names, *rest = decode(spec.fullargspec)[:6]
    return signature_of([names[1:] if spec.is_method or names[:1] == ["self"] else names, *rest])


def _fitted(item: Any, spec: Any, convert: bool) -> Any:
    """`item` as a trace takes it. Only with `convert` does Python's data become a tensor."""
    if isinstance(spec, TensorSpec) and (convert or converts_to_tensor(item)):
        try:
            item = tf.convert_to_tensor(item, None if converts_to_tensor(item) else spec.dtype)
        except OpError:
            raise _Misfit from None
        if spec.is_compatible_with(item):
            return narrowed(item, spec.shape)
    elif isinstance(spec, TypeSpec):
        if hasattr(item, "_components") and spec.is_compatible_with(item):
            return item
    elif nest.is_nested(spec):
        named = isinstance(spec, Mapping)
        if nest.is_nested(item) and named == isinstance(item, Mapping) and len(item) == len(spec):
            keys = sorted(spec) if named else range(len(spec))
            if not named or item.keys() == spec.keys():
                return [_fitted(item[key], spec[key], convert) for key in keys]
    elif not converts_to_tensor(item) and np.array_equal(item, spec):
        return None
    raise _Misfit


class Restored(Function):
    """A loaded tf.function. It has no source, so it serves only the calls that were traced."""

    def __init__(self, library: Library, label: str, traces: Sequence[str], spec: Any) -> None:
        self._library, self._label, self._python = library, label, _python_signature(spec)
        self._saved = {
            name: decode(library.described[name].canonicalized_input_signature) for name in traces
        }

        def body(*args: object, **kwargs: object) -> Any:
            return self._dispatch(args, kwargs)

        vars(body)["__signature__"], body.__name__ = self._python, label
        super().__init__(body, _ranked(decode(spec.input_signature)), False, False, False)

    def _dispatch(self, args: Any, kwargs: Any) -> Any:
        def in_order(args: Any, kwargs: Any) -> Any:
            bound = self._python.bind(*args, **kwargs)
            bound.apply_defaults()
            return [list(bound.args), bound.kwargs]

        given = in_order(args, kwargs)
        for convert in (False, True):
            for name, saved in self._saved.items():
                try:
                    with parsing(self._library.folder):
                        inputs = flat_tensors(_fitted(given, in_order(*saved), convert))
                except _Misfit:
                    continue
                return _call(self._library, name, self._label, inputs)
        traces = "".join(f"\n  {a!r}, {k!r}" for a, k in self._saved.values())
        options = f":{traces}" if traces else " zero restored functions."
        raise ArgumentError(
            f"{self._label}: no saved trace takes {brief(args)}, {brief(kwargs)}. Call it as it "
            "was called before it was saved, or save it with an input_signature that has None for "
            f"each size that varies. It has{options}"
        )

    @property
    def function_spec(self) -> SimpleNamespace:
        return SimpleNamespace(arg_names=inspect.getfullargspec(self.python_function).args)

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        calls = self._saved.values() if self.input_signature is None else [((), {})]
        return [self.get_concrete_function(*args, **kwargs) for args, kwargs in calls]


def _ranked(specs: object) -> Any:
    """An input_signature, unless a rank is unknown: some ops need it, so each gets a trace."""
    leaves: list[Any] = nest.flatten(specs)
    ranks = [leaf.shape.rank if hasattr(leaf, "_template") else None for leaf in leaves]
    return None if None in ranks else specs


def _call(library: Library, name: str, label: str, inputs: Sequence[object]) -> Any:
    results = library.call(name, label, inputs)
    with parsing(library.folder):
        return packed(decode(library.described[name].output_signature), iter(results))


class RestoredTrace(Function):
    """A loaded signature or concrete function. It takes its tensors by name, or by position."""

    def __init__(self, library: Library, label: str, saved: Any) -> None:
        name = saved.concrete_function_name
        described = library.described[name]
        self.structured_input_signature = decode(described.canonicalized_input_signature)
        self.structured_outputs = decode(described.output_signature)
        self._keywords = list(saved.argument_keywords)

        def body(*inputs: object) -> Any:
            specs = flat_specs(self.structured_input_signature)
            try:
                inputs = _fitted(inputs, specs, True)
            except _Misfit:
                raise ArgumentError(
                    f"{label} takes {dict(zip(self._keywords, specs))}, but got {brief(inputs)}."
                ) from None
            return _call(library, name, label, inputs)

        body.__name__, leaves = label, nest.flatten(self.structured_input_signature)
        plain = all(isinstance(leaf, TensorSpec) for leaf in leaves)
        super().__init__(body, _ranked(leaves) if plain else None, False, False, False)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        positional, named = self.structured_input_signature
        if len(args) <= len(positional):  # as the Python function took them
            args = tuple(leaf for pair in zip(args, positional) for leaf in _leaves(*pair))
        aliases = {key: spec.name for key, spec in named.items() if isinstance(spec, TensorSpec)}
        given = {
            key if key in self._keywords else aliases.get(key) or key: item
            for key, item in kwargs.items()
        }
        wanted = self._keywords[len(args) :]
        if given.keys() != set(wanted):
            raise TypeError(f"{self._name} takes {self._keywords}, but got {list(kwargs)}.")
        return super().__call__(*args, *[given[key] for key in wanted])

    def get_concrete_function(self, *args: object, **kwargs: object) -> ConcreteFunction:
        specs = flat_specs(self.structured_input_signature)
        named = [TensorSpec.from_spec(spec, key) for spec, key in zip(specs, self._keywords)]
        return super().get_concrete_function(*(args or named), **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(ConcreteFunction) or name[0] == "_":
            raise AttributeError(f"A loaded signature has no attribute {name!r}.")
        return getattr(self.get_concrete_function(), name)

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.structured_input_signature} -> {self.structured_outputs}>"


def _leaves(item: object, spec: object) -> list[Any]:
    if isinstance(spec, TensorSpec):
        return [item]
    if not nest.is_nested(spec):
        return flat_tensors(item)
    pairs = zip(nest.children(item) or (), nest.children(spec) or ())
    return [leaf for pair in pairs for leaf in _leaves(*pair)]
