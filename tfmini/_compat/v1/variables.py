"""Collections, and the functions that list, initialise and assign variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import tfmini as tf
from tfmini._core.context import context, enclosing_graph
from tfmini._core.errors import must_be
from tfmini._core.tensor import Operand, Tensor
from tfmini._graph.v1.graph import get_default_graph, named, outside_functions
from tfmini._graph.v1.operations import Operation

_KEYS = """local_variables metric_variables model_variables trainable_variables summaries savers
asset_filepaths moving_average_variables regularization_losses weights biases activations update_ops
losses init_op local_init_op summary_op global_step eval_step train_op queue_runners"""
GraphKeys: Any = type(
    "GraphKeys",
    (),
    {key.upper(): key for key in _KEYS.split()}
    | {"GLOBAL_VARIABLES": "variables", "VARIABLES": "variables"}
    | {"TABLE_INITIALIZERS": "table_initializer", "__doc__": "The names of the usual collections."},
)


def get_collection(key: object, scope: str | None = None) -> list[Any]:
    """The items of a collection of the default graph, or those whose names begin with `scope`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: object) -> list[Any]:
    """The default graph's own list for a collection."""
    return get_default_graph().get_collection_ref(key)


def add_to_collection(name: object, value: object) -> None:
    """Append to a collection of the default graph."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[object], value: object) -> None:
    """Append to several."""
    get_default_graph().add_to_collections(names, value)


def _listing(key: str) -> Callable[..., list[tf.Variable]]:
    def variables(scope: str | None = None) -> list[tf.Variable]:
        return get_collection(key, scope)

    variables.__doc__ = f"The default graph's collection {key!r}."
    return variables


global_variables, local_variables = _listing("variables"), _listing("local_variables")
trainable_variables, model_variables = _listing("trainable_variables"), _listing("model_variables")
moving_average_variables = _listing("moving_average_variables")


class _AnyVariable(type(tf.Variable)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(tf.Variable if cls is Variable else cls, instance)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable:
            return super().__call__(*args, **kwargs)
        order = "initial_value trainable collections validate_shape caching_device name"
        given = dict(zip(order.split()[: len(args)], args, strict=True), **kwargs)
        keys = given.pop("collections", None)
        hints = "use_resource", "expected_shape"
        made = tf.Variable(**{key: item for key, item in given.items() if key not in hints})
        if keys is not None and (graph := enclosing_graph()):
            graph.get_collection_ref("variables").pop()
            others = [key for key in keys if not made.trainable or key != "trainable_variables"]
            graph.add_to_collections(others, made)
        return made


class Variable(tf.Variable, metaclass=_AnyVariable):
    """Makes a tf.Variable, and puts it in `collections` in place of the global variables."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)


def variables_initializer(var_list: Iterable[tf.Variable], name: str = "init") -> Operation | None:
    """An operation that gives variables their initial values, drawn anew if they are random."""
    return tf.group([v.initializer for v in var_list if v.initializer is not None], name=name)


def global_variables_initializer() -> Operation | None:
    """`variables_initializer` of the global variables."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation | None:
    """`variables_initializer` of the local variables, such as those of metrics."""
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation | None:
    """An operation that runs the collection of table initializers. Tables start filled."""
    return tf.group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


def _updated(ref: object, method: str, name: str | None, *operands: object) -> Any:
    if not hasattr(ref, method):
        raise must_be(method, "ref", ref, "a tf.Variable")
    result = getattr(ref, method)(*operands)
    return result if context.graph is None else named(result, name, len(context.graph.nodes) - 1)


def assign(
    ref: tf.Variable,
    value: Operand,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """`ref.assign(value)`. As in TensorFlow 2, the variable's `shape` decides what fits.

    >>> int(tf.compat.v1.assign(tf.Variable(1), 2))
    2
    """
    return _updated(ref, "assign", name, value)


def _accumulating(method: str) -> Callable[..., Any]:
    def function(
        ref: tf.Variable, value: Operand, use_locking: bool | None = None, name: str | None = None
    ) -> Any:
        return _updated(ref, method, name, value)

    function.__doc__ = f"`ref.{method}(value)`."
    return function


def _scattering(method: str, locks: bool = False) -> Callable[..., Any]:
    def function(
        ref: tf.Variable,
        indices: Operand,
        updates: Operand,
        use_locking: bool = locks,
        name: str | None = None,
    ) -> Any:
        parts = tf.convert_to_tensor(updates, dtype_hint=getattr(ref, "dtype", None)), indices
        operands = parts[::-1] if "nd" in method else [tf.IndexedSlices(*parts)]
        return _updated(ref, method, name, *operands)

    function.__doc__ = f"`ref.{method}`, with the indices and the updates apart."
    return function


assign_add, assign_sub = _accumulating("assign_add"), _accumulating("assign_sub")
scatter_update, scatter_nd_update = (_scattering(f"scatter_{x}update", True) for x in ("", "nd_"))
scatter_add, scatter_sub, scatter_mul = (_scattering(f"scatter_{x}") for x in ("add", "sub", "mul"))
scatter_nd_add, scatter_nd_sub = _scattering("scatter_nd_add"), _scattering("scatter_nd_sub")


def get_global_step(graph: tf.Graph | None = None) -> Any:
    """The graph's variable that counts steps, or None."""
    graph = graph or get_default_graph()
    named = [v for v in graph.get_collection("variables") if v.name == "global_step:0"]
    return next(iter(graph.get_collection("global_step") + named), None)


def get_or_create_global_step(graph: tf.Graph | None = None) -> tf.Variable:
    """That variable, which is an int64 named "global_step" if it is made here."""
    if (step := get_global_step(graph)) is None:
        with graph.as_default() if graph else outside_functions(), tf.name_scope(""):
            step = tf.Variable(0, False, name="global_step", dtype=tf.int64)
            add_to_collection("global_step", step)
    return step


def global_step(sess: Any, global_step_tensor: Tensor | tf.Variable) -> int:
    """The step's value in a session."""
    return int(sess.run(global_step_tensor) if sess else global_step_tensor)
