"""tf.saved_model.save: which objects, functions and signatures a model has."""

from __future__ import annotations

import functools
import itertools
import logging
import types
from collections.abc import Callable, Mapping
from typing import Any

from tfmini._checkpoint import objects
from tfmini._core import nest
from tfmini._core.context import context, setting
from tfmini._core.errors import ArgumentError, OpError, UnimplementedError, brief
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import Trackable, children_of, wraps_variable
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.function import BoundFunction, Function
from tfmini._io.files import accessing
from tfmini._ops.lookup.tables import StaticHashTable
from tfmini._saved_model.files import SaveOptions
from tfmini._saved_model.functions import Restored, RestoredTrace
from tfmini._saved_model.model import Model
from tfmini._saved_model.publishing import publish
from tfmini._saved_model.structures import (
    bare_function,
    encode,
    flat_specs,
    function_spec,
    packed,
    spec_of,
)

_OP, _DEFAULT = "saved_model.save", "serving_default"
_FUNCTIONS, _LOGGER = (Function, ConcreteFunction), logging.getLogger("tfmini")


def _children(cache: dict[str, object], thing: object) -> dict[Any, Any]:
    """A variable of Keras is saved as the tf.Variable in it, which its functions use.

    Keras 2 keeps in `cache` the functions that it traces for one save.
    """
    found = {} if isinstance(thing, _FUNCTIONS) else children_of(thing, "savedmodel", cache=cache)
    found = {k: v._value if wraps_variable(type(v)) else v for k, v in found.items()}
    found = {k: v._function if isinstance(v, BoundFunction) else v for k, v in found.items()}
    return {k: v for k, v in found.items() if v is not None}


def _input_specs(trace: ConcreteFunction) -> Any:
    """The (args, kwargs) of a trace, with a spec for each tensor and composite."""
    tensors = iter(trace.inputs)

    def described(leaf: object) -> Any:
        if isinstance(leaf, TensorSpec):
            return next(tensors) is None or leaf
        if not hasattr(leaf, "_components") and not hasattr(leaf, "_template"):
            return leaf
        template = leaf._template() if hasattr(leaf, "_template") else leaf
        return spec_of(nest.fill(template, tensors))

    return nest.map_structure(described, trace.structured_input_signature)


def _traces(function: Any) -> list[ConcreteFunction]:
    if isinstance(function, ConcreteFunction):
        return [function]
    if isinstance(function, Restored):
        return function.concrete_functions
    if function.input_signature is not None or isinstance(function, RestoredTrace):
        return [function.get_concrete_function()]
    return [t for t in function._trackable_children("savedmodel").values() if t._is_usable()]


def _describable(trace: ConcreteFunction) -> bool:
    try:
        encode(_input_specs(trace))
    except UnimplementedError as error:
        _LOGGER.warning("%s leaves out a trace of %s: %s", _OP, trace.name, error)
        return False
    return True


def _keywords(specs: object) -> list[str]:
    """A name for each tensor that a trace takes."""
    names: list[str] = []
    for spec in flat_specs(specs):
        base = spec.name or "args"
        numbered = (f"{base}_{n}" for n in itertools.count(1))
        names.append(next(n for n in itertools.chain([base], numbered) if n not in names))
    return names


def _described(model: Model, function: Any) -> dict[str, Any] | None:
    """The fields of a function's node."""
    traces = [trace for trace in _traces(function) if _describable(trace)]
    names = [model.function(trace.name, specs := _input_specs(trace), trace) for trace in traces]
    if not traces and _traces(function):
        return None
    if isinstance(function, ConcreteFunction | RestoredTrace):
        return bare_function(names[0], keywords := _keywords(specs), len(keywords))
    spec = function_spec(function._parameters.signature, function.input_signature)
    return {"function": {"concrete_functions": names, "function_spec": spec}}


def _as_signature(key: str, function: object) -> tuple[Any, Callable[..., Any]]:
    """A signature takes its tensors by name, and gives a flat dict of them."""
    if isinstance(function, BoundFunction):
        function = function._function
    if isinstance(function, Restored) and len(function.concrete_functions) == 1:
        (function,) = function.concrete_functions
    is_typed = isinstance(function, Function) and function.input_signature is not None
    if not (is_typed or isinstance(function, ConcreteFunction | RestoredTrace)):
        raise ArgumentError(
            f"{_OP}: the signature {key!r} is {brief(function)}, but must be a tf.function with an "
            "input_signature, or what get_concrete_function gives."
        )
    (trace,) = _traces(function)
    specs = _input_specs(trace)
    pairs = zip(_keywords(specs), flat_specs(specs))
    named = {keyword: TensorSpec(spec.shape, spec.dtype, keyword) for keyword, spec in pairs}
    outputs = trace.structured_outputs
    if not isinstance(outputs, Mapping):
        items = [] if outputs is None else nest.listed(outputs)
        names = getattr(outputs, "_fields", [f"output_{i}" for i in range(len(items))])
        outputs = dict(zip(names, items))
    for name, item in outputs.items():
        if not (isinstance(name, str) and isinstance(item, Tensor)):
            raise ArgumentError(
                f"{_OP}: the signature {key!r} gives {brief(item)} as {name!r}, but must give "
                "dense tensors: one, or a flat list or dict of them."
            )

    def serve(**tensors: Tensor) -> dict[str, Tensor]:
        args, kwargs = packed(specs, map(tensors.__getitem__, named))
        found = trace(*args, **kwargs)
        return dict(found if isinstance(found, Mapping) else zip(outputs, nest.flatten(found)))

    return named, serve


def _signatures(
    root: Any, given: Any, children: Mapping[str, object]
) -> dict[str, tuple[Any, Callable[..., Any]]]:
    if given is None and isinstance(getattr(root, "signatures", None), types.MappingProxyType):
        given = root.signatures
    if given is None and hasattr(type(root), "_default_save_signature"):  # a Keras model
        try:
            given = root._default_save_signature
            return {} if given is None else _signatures(root, given, children)
        except (TypeError, ValueError, AttributeError) as error:
            _LOGGER.warning("%s writes no default signature: %s", _OP, error)
            given = None
    given = children.get("_default_save_signature") if given is None else given  # of Keras 2
    if given is not None:
        named = given if isinstance(given, Mapping) else {_DEFAULT: given}
        return {key: _as_signature(key, function) for key, function in named.items()}
    found = []
    for child in children.values():
        try:
            signature = _as_signature(_DEFAULT, child)
        except ArgumentError:
            continue
        found += [signature] if _traces(child)[0].outputs else []
    return {_DEFAULT: found[0]} if len(found) == 1 else {}


def _model(
    root: Trackable, given: object, options: SaveOptions, folder: str
) -> tuple[Model, objects.Walk, list[int]]:
    children = functools.partial(_children, {})
    signatures = _signatures(root, given, children(root))
    for thing in objects.Walk(root, children).things:  # tracing may make variables
        if isinstance(thing, _FUNCTIONS):
            _traces(thing)
    own = {k: v for k, v in children(root).items() if k != "signatures"}
    walk = objects.Walk(root, lambda thing: own if thing is root else children(thing))
    model = Model(options, walk.things, folder)
    fields = {
        at: _described(model, thing) if isinstance(thing, _FUNCTIONS) else {}
        for at, thing in enumerate(walk.things)
        if isinstance(thing, Trackable | ConcreteFunction) or at in walk.edges[0].values()
    }
    numbers = walk.leading_to(at for at, found in fields.items() if found is not None)
    for at in numbers:
        node = walk.node(at, numbers, _OP)
        model.add(walk.things[at], walk.paths[at], node.children, fields.get(at))
        model.add_slots(numbers[at], node.slots)
    for at in (at for at in numbers if hasattr(type(walk.things[at]), "_tracking_metadata")):
        for name, child in walk.edges[at].items():
            if isinstance(walk.things[child], StaticHashTable):
                model.attach_table(numbers[at], name, walk.things[child])
    model.add_signatures(signatures)
    for alias, function in (options.function_aliases or {}).items():
        model.aliases |= {model.names[t]: alias for t in _traces(function) if t in model.names}
    return model, walk, list(numbers)


def save(
    obj: object, export_dir: object, signatures: object = None, options: object = None
) -> None:
    """Write an object's variables and traced functions as a SavedModel of TensorFlow's own ops.

    >>> model = tf.Module()
    >>> model.w = tf.Variable(2.0)
    >>> model.scale = tf.function(lambda x: x * model.w, input_signature=[tf.TensorSpec([None])])
    >>> tf.saved_model.save(model, "scaler")
    >>> list(tf.saved_model.load("scaler").signatures)
    ['serving_default']
    """
    saved_nodes(obj, export_dir, signatures, options)


def saved_nodes(
    obj: object, export_dir: object, signatures: object, options: object
) -> tuple[objects.Walk, list[int]]:
    """`save`, giving the objects that it met, and the positions of those that the file has."""
    if context.graph is not None:
        raise UnimplementedError(f"{_OP} cannot run in a tf.function. Call it outside.")
    if not isinstance(obj, Trackable) or isinstance(obj, _FUNCTIONS):
        raise ArgumentError(
            f"{_OP}: `obj` is {brief(obj)}, but must be a tf.Module, a Checkpoint or a Keras "
            "model. Make a function an attribute of a tf.Module."
        )
    plainly = setting(tapes=(), scope="", replica=None, strategy=None)
    with accessing(export_dir, _OP) as folder, plainly:
        try:
            model, walk, saved = _model(obj, signatures, SaveOptions._of(options, _OP), folder)
            files = model.files()
        except OpError as error:
            raise error if str(error).startswith(_OP) else error._reworded(f"{_OP}: ") from None
        publish(folder, *files)
    return walk, saved
