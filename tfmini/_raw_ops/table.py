"""The table of op types, and how one of them is applied.

An entry takes the op's inputs by position, and by keyword those attributes that it names. For
`**attrs` it gets all in lower case, as the others only tell of its inputs. Where the op has the
parts of a sparse or a ragged tensor as inputs, the entry has the whole, and for `seed` and `seed2`
it has one `seed`. Of its results, those that the op declares are cast to their dtypes.
"""

from __future__ import annotations

import collections
import functools
import importlib
import inspect
import itertools
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import tfmini as tf
from tfmini._core import nest
from tfmini._core.convert import as_tensor, shared_dtype
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import ArgumentError, UnimplementedError, brief
from tfmini._core.tensor import Tensor
from tfmini._graph.v1.graph import as_operation
from tfmini._raw_ops.signatures import RESOURCE, VARIANT, Signature, signature

F = TypeVar("F", bound=Callable[..., Any])
# A function, or the path of one after `tf.`, with `attribute=argument` for each that it renames.
Entry: TypeAlias = "str | Callable[..., Any]"

_entries: dict[str, Entry] = {}
# Attributes that change no result.
_HINTS = """use_cudnn_on_gpu use_locking grad_a grad_b grad_x grad_y parallel_iterations container
shared_name validate_indices validate_shape sorted output_shapes config config_proto executor_type
use_node_name_sharing fancy_upscaling dct_method a_is_sparse b_is_sparse
debug_name allowed_devices metadata parallel_copy use_inter_op_parallelism preserve_cardinality
force_synchronous deterministic use_unbounded_threadpool legacy_autotune replicate_on_split is_files
use_default_device cardinality_options""".split()  # noqa: SIM905
_TEXT = {"pattern", "rewrite", "separator", "left_pad", "right_pad"}  # which may be any bytes
_PARTS = re.compile(r"\w*indices \w*values \w*shapes?\b|\w*splits \w*values\b|\w+")


def entering(table: dict[str, Any], *names: str) -> Callable[[F], F]:
    """A decorator that enters its function in a table, under some names."""

    def register(function: F) -> F:
        table.update(dict.fromkeys(names, function))
        return function

    return register


raw_op = functools.partial(entering, _entries)


def snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).lower()


def raw_ops(entries: Mapping[str, Entry]) -> None:
    """Enter many. A key may hold several op types."""
    _entries.update({name: entry for names, entry in entries.items() for name in names.split()})


def by_name(namespace: str, names: str, form: str = "{}") -> None:
    """Enter op types such as IsNan, whose functions are spelt alike: math.is_nan."""
    for name in names.split():
        raw_ops({form.replace("{}", name): f"{namespace}.{snake_case(name)}".lstrip(".")})


def op_seed(seed: int, seed2: int) -> int | None:
    """The op's own seed. TensorFlow also saves the global one, which set_seed now gives."""
    return seed2 if seed or seed2 else None


def whole(*parts: Any) -> Any:
    """Three parts as a sparse tensor, or as a list of them. Two as a ragged one."""
    if len(parts) == 2:
        splits = nest.listed(parts[0])
        return tf.RaggedTensor.from_nested_row_splits(parts[1], splits, validate=False)
    if len(parts) == 3 and isinstance(parts[0], list):
        return [*map(whole, *parts)]
    if len(parts) == 3:
        return tf.SparseTensor(tf.cast(parts[0], tf.int64), parts[1], tf.cast(parts[2], tf.int64))
    return parts[0]


def _flat(results: Any) -> list[Any]:
    """Of a list of sparse tensors, an op gives all the indices first."""
    if isinstance(results, tf.SparseTensor):
        return [results.indices, results.values, results.dense_shape]
    if (items := nest.children(results)) is None:
        return [results]
    rows, are_sparse = map(_flat, items), all(isinstance(x, tf.SparseTensor) for x in items)
    return [leaf for row in (zip(*rows) if are_sparse else rows) for leaf in row]


@functools.cache
def entries() -> Mapping[str, Entry]:
    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    return _entries


@functools.cache
def resolved(name: str) -> tuple[Callable[..., Any], list[int], dict[str, str]]:
    """An op type's function, how many inputs each argument has, and each attribute's keyword."""
    entry, renamed = entries()[name], []
    if isinstance(entry, str):
        path, *renamed = entry.split()
        function: Any = functools.reduce(getattr, path.split("."), tf)
    else:
        function = entry
    declared, parameters = signature(name), inspect.signature(function).parameters.values()
    names = " ".join(argument.name for argument in declared.inputs)
    widths = [len(parts.split()) for parts in _PARTS.findall(names)]
    rest = [parameter.name for parameter in parameters][len(widths) :]
    rest += [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        rest += [key for key in declared.kinds if key[0].islower()]
    keywords = {key: key for key in rest + ["seed2"] * ("seed" in rest)}
    return function, widths, keywords | dict(pair.split("=") for pair in renamed)


def _decoded(kind: str, value: Any) -> Any:
    if kind == "type" and value not in (RESOURCE, None):
        return as_dtype(value)
    if kind in ("list(type)", "list(shape)"):
        return [_decoded(kind[5:-1], each) for each in value]
    return tf.TensorShape(value) if kind == "shape" else value


def ignored(name: str, attrs: Mapping[str, object]) -> list[str]:
    """The attributes that would change the result, and that the op type's function lacks."""
    declared, taken = signature(name), resolved(name)[2]
    counts = {argument.length for argument in (*declared.inputs, *declared.outputs)}
    return [
        f"{key}={brief(attrs[key])}"
        for key, default in declared.defaults.items()
        if key not in taken and key not in _HINTS and key not in counts
        if "type" not in declared.kinds[key] and attrs.get(key, default) != default
    ]


def apply(name: str, inputs: Sequence[Tensor], attrs: Mapping[str, object]) -> list[Any]:
    """The results, flat. `inputs` has one item or list for each input, and `attrs` has all."""
    declared, (function, widths, taken) = signature(name), resolved(name)
    if lacking := ignored(name, attrs):
        raise UnimplementedError(f"{name}: tfmini does not have it with {', '.join(lacking)}.")
    given = {
        keyword: _decoded(declared.kinds.get(key, ""), attrs[key])
        for key, keyword in taken.items()
        if key in attrs
    }
    for key in given.keys() & _TEXT:
        given[key] = given[key].encode(errors="surrogateescape")
    if "seed2" in given:
        given["seed"] = op_seed(given["seed"], given.pop("seed2"))
    left = iter(inputs)
    results = _flat(function(*[whole(*itertools.islice(left, n)) for n in widths], **given))
    types = [each for output in declared.outputs for each in declared.types(output, attrs)]
    return [
        result if dtype in (RESOURCE, VARIANT) else tf.cast(result, as_dtype(dtype))
        for result, dtype in zip(results[: len(types)], types, strict=True)
    ]


def converted(declared: Signature, given: Mapping[str, Any]) -> list[Any]:
    """What is no tensor takes the dtype of the inputs that share its type."""
    inputs = []
    for argument in declared.inputs:
        peers = [given[each.name] for each in declared.inputs if each.type == argument.type]
        if argument.type in (RESOURCE, VARIANT):
            inputs.append(given[argument.name])
            continue
        dtype = as_dtype(argument.type) if isinstance(argument.type, int) else None
        if declared.kinds.get(str(argument.type)) == "type":
            dtype = shared_dtype(peers[0] if argument.length else peers)
        value, op = given[argument.name], declared.name
        convert = functools.partial(as_tensor, dtype=dtype, op=op, argument=argument.name)
        inputs.append([*map(convert, value)] if declared.is_list(argument) else convert(value))
    return inputs


def numbers(value: object) -> Any:
    if isinstance(value, list | tuple):
        return [*map(numbers, value)]
    return value.dtype.as_datatype_enum if isinstance(value, Tensor) else VARIANT


def encoded(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        return [encoded(kind[5:-1], each) for each in value]
    if kind == "type":
        return as_dtype(value).as_datatype_enum
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


@functools.cache
def public(op_type: str) -> Callable[..., Any]:
    """The function tf.raw_ops.<op_type>."""
    declared = signature(op_type)
    names = [argument.name for argument in declared.inputs]
    outputs = [argument.name for argument in declared.outputs]
    record: Any = collections.namedtuple(op_type, outputs, rename=True)  # type: ignore[misc]

    def function(*args: object, name: str | None = None, **given: object) -> Any:
        if args or not set(names) <= given.keys() <= {*names, *declared.kinds}:
            raise TypeError(
                f"{op_type} takes only keywords: the inputs {names}, and the attributes "
                f"{list(declared.kinds)}. It got {len(args)} by position, and {list(given)}."
            )
        inputs = converted(declared, given)
        attrs = declared.defaults | declared.implied(numbers(inputs))
        for key in given.keys() - names:
            attrs |= {} if given[key] is None else {key: encoded(declared.kinds[key], given[key])}
        if missing := declared.kinds.keys() - attrs.keys():
            raise ArgumentError(f"{op_type}: the attributes {sorted(missing)} are missing.")
        if not outputs:
            return as_operation(lambda: apply(op_type, inputs, attrs), name or op_type)
        groups = declared.grouped(declared.outputs, apply(op_type, inputs, attrs), attrs)
        return record(*groups) if len(groups) > 1 else groups[0]

    function.__name__ = function.__qualname__ = op_type
    function.__doc__ = f"TensorFlow's op {op_type}, from {names} to {outputs}. It takes keywords."
    return function


def pulled_back(function: Callable[[Any], Tensor], x: object, upstream: Tensor) -> Any:
    """The gradient for `x`: this serves the op types that TensorFlow's own gradients use."""
    x = tf.nest.map_structure(tf.identity, x)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        y = function(x)
    return tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(y, x, upstream, "zero"))


def static(x: object, what: str) -> Any:
    """The value of an input that tfmini needs while tracing."""
    if (value := tf.get_static_value(x)) is None:
        raise UnimplementedError(f"tfmini needs a constant for {what}, but it is {x!r}.")
    return value.tolist() if hasattr(value, "tolist") else value
