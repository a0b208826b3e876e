"""Name scopes, variable scopes, and the variables that are shared through them."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import tfmini as tf
from tfmini._compat.v1.initializers import glorot_uniform_initializer, zeros_initializer
from tfmini._compat.v1.variables import GraphKeys, Variable, add_to_collection
from tfmini._core.context import context, enclosing_graph, setting
from tfmini._core.errors import ArgumentError, UnimplementedError
from tfmini._graph.v1.graph import get_default_graph, outside_functions


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE
Getter = Callable[..., Any]  # takes the next getter, and the arguments of get_variable


@contextmanager
def name_scope(
    name: str | None, default_name: str | None = None, values: object = None
) -> Iterator[str]:
    """tf.name_scope, where a graph numbers a scope that is opened again."""
    name = (default_name if name is None else name) or ""
    if name and not name.endswith("/") and context.graph is not None:
        name = f"{context.graph.unique_name(name)}/"
    with tf.name_scope(name) as scope:
        yield scope


@dataclasses.dataclass(eq=False)
class VariableScope:
    """A prefix for the names of variables, and the defaults of get_variable."""

    reuse: bool | _Reuse | None
    name: str = ""
    initializer: Any = None
    regularizer: Callable[..., Any] | None = None
    caching_device: object = None
    partitioner: None = None
    custom_getter: Getter | None = None
    name_scope: str = ""
    dtype: tf.DType = tf.float32
    use_resource: bool | None = None
    constraint: Callable[..., Any] | None = None

    @property
    def original_name_scope(self) -> str:
        return self.name_scope

    def set_caching_device(self, caching_device: object) -> None:
        """A variable is read where it lies, so there is nothing to cache."""

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: object) -> None:
        self.initializer = initializer

    def get_collection(self, name: str) -> list[Any]:
        return get_default_graph().get_collection(name, f"{self.name}/")

    def trainable_variables(self) -> list[tf.Variable]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[tf.Variable]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)


class _Store(threading.local):
    """A graph's variables by name, and each thread's scopes."""

    def __init__(self, variables: dict[str, tf.Variable]) -> None:
        self.variables, self.scope, self.opened = variables, VariableScope(False), set[str]()
        self.in_template = False  # outside a graph, only templates keep their variables
        self.lent_getter: Getter | None = None  # set on the eager store, and for graphs too


_eager_store = _Store({})


def _store() -> _Store:
    graph = enclosing_graph()
    return _eager_store if graph is None else graph.memo.setdefault(_Store, _Store({}))


def with_variable_store(store: Any) -> AbstractContextManager[None]:
    """In this block `store` makes and keeps what get_variable gives, as a layer of Keras 2 does."""

    def get(**arguments: object) -> tf.Variable:
        with tf.name_scope(""):  # the name is whole already
            return store.get_variable(**arguments)

    return setting(_eager_store, lent_getter=get)


def get_variable_scope() -> VariableScope:
    """The innermost variable scope."""
    return _store().scope


def _below(scope: VariableScope, name: str) -> str:
    return f"{scope.name}/{name}" if scope.name else name


@contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: object = None,
    initializer: object = None,
    regularizer: Callable[..., Any] | None = None,
    caching_device: object = None,
    partitioner: None = None,
    custom_getter: Getter | None = None,
    reuse: bool | _Reuse | None = None,
    dtype: tf.DType | None = None,
    use_resource: bool | None = None,
    constraint: Callable[..., Any] | None = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Prefix the names that get_variable is given in a block, and say whether it reuses them.

    >>> v1 = tf.compat.v1
    >>> with tf.Graph().as_default(), v1.variable_scope("net", reuse=v1.AUTO_REUSE):
    ...     v1.get_variable("w", [2]).name, v1.get_variable("w") is v1.get_variable("w")
    ('net/w:0', True)
    """
    store, name = _store(), name_or_scope
    outer, opened = store.scope, set(store.opened)
    if name is None:
        if default_name is None or reuse:
            raise ArgumentError("variable_scope: pass a name, or a `default_name` and no `reuse`.")
        names = (f"{default_name}_{n}" if n else default_name for n in range(len(opened) + 1))
        name = next(each for each in names if _below(outer, each) not in opened)
    base = name if isinstance(name, VariableScope) else outer
    if custom_getter and base.custom_getter:
        custom_getter = functools.partial(_chained, custom_getter, base.custom_getter)
    given = {"initializer": initializer, "regularizer": regularizer, "partitioner": partitioner}
    given |= {"custom_getter": custom_getter, "dtype": dtype, "constraint": constraint}
    changes: dict[str, Any] = {key: item for key, item in given.items() if item is not None}
    scope = dataclasses.replace(base, reuse=reuse or base.reuse, **changes)
    last = name if isinstance(name, str) else name.name.rpartition("/")[2]
    with name_scope(last) if auxiliary_name_scope and last else nullcontext():
        if isinstance(name, str):
            scope.name, scope.name_scope = _below(outer, name), context.scope
        store.scope = scope
        store.opened.add(scope.name)
        try:
            yield scope
        finally:  # the same default names serve again, as sharing needs
            kept = {each for each in store.opened if not each.startswith(f"{scope.name}/")}
            store.scope, store.opened = outer, kept if isinstance(name, str) else opened


def _chained(inner: Getter, outer: Getter, getter: object, *args: object, **kwargs: object) -> Any:
    return inner(functools.partial(outer, getter), *args, **kwargs)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[..., Any] | None = None,
    trainable: bool | None = None,
    collections: Sequence[str] | None = None,
    caching_device: object = None,
    partitioner: None = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Getter | None = None,
    constraint: Callable[..., Any] | None = None,
    synchronization: tf.VariableSynchronization = tf.VariableSynchronization.AUTO,
    aggregation: tf.VariableAggregation = tf.VariableAggregation.NONE,
) -> Any:
    """The variable of this name in the variable scope: a new one, unless the scope reuses."""
    scope = get_variable_scope()
    if partitioner or scope.partitioner:
        raise UnimplementedError("get_variable: tfmini has no `partitioner`. Leave it out.")
    is_value = not (initializer is None or callable(initializer))
    if initializer is None and (dtype is None or tf.as_dtype(dtype) == scope.dtype):
        initializer = scope.initializer
    getter = custom_getter or scope.custom_getter
    get = _eager_store.lent_getter or _get
    return (functools.partial(getter, get) if getter else get)(
        name=_below(scope, name),
        shape=shape,
        dtype=dtype if is_value and tf.is_tensor(initializer) else dtype or scope.dtype,
        initializer=initializer,
        regularizer=regularizer or scope.regularizer,
        reuse=scope.reuse,
        trainable=synchronization.name != "ON_READ" if trainable is None else trainable,
        collections=collections,
        validate_shape=validate_shape,
        constraint=constraint or scope.constraint,
        synchronization=synchronization,
        aggregation=aggregation,
    )


def _get(
    name: str, shape: Any = None, dtype: Any = None, initializer: Any = None, **rest: Any
) -> tf.Variable:
    store, reuse, regularizer = _store(), rest.pop("reuse", None), rest.pop("regularizer", None)
    shape, keeps = tf.TensorShape(shape), store is not _eager_store or store.in_template
    if keeps and (found := store.variables.get(name)) is not None:
        if not reuse:
            raise ArgumentError(
                f"get_variable: Variable {name} already exists. To share it, open its "
                "variable_scope with reuse=True or reuse=tf.AUTO_REUSE."
            )
        has_dtype = tf.as_dtype(dtype or found.dtype) == found.dtype
        if not (has_dtype and shape.is_compatible_with(found.shape)):
            raise ArgumentError(f"get_variable: {found!r} is not of shape {shape} and {dtype!r}.")
        return found
    if keeps and reuse is True:
        raise ArgumentError(
            f"get_variable: Variable {name} does not exist, and the scope has reuse=True. To make "
            "it if it is new, pass reuse=tf.AUTO_REUSE."
        )
    if initializer is None:
        is_float = tf.as_dtype(dtype).is_floating
        initializer = glorot_uniform_initializer if is_float else zeros_initializer
    initializer = initializer() if isinstance(initializer, type) else initializer
    takes = inspect.signature(initializer).parameters if callable(initializer) else {}
    if takes and not shape.is_fully_defined():
        raise ArgumentError(
            f"get_variable: the shape of the new {name} is {shape}. Give all sizes."
        )
    with outside_functions():
        if takes:
            more = {key: None for key in ["partition_info"] if key in takes}
            with tf.name_scope(f"{name}/Initializer/"):
                initializer = initializer(shape.as_list(), dtype=tf.as_dtype(dtype), **more)
        with tf.name_scope(""):
            made = Variable(initializer, name=name, dtype=dtype, **rest)
        made.shape.assert_is_compatible_with(shape)
        if regularizer and (loss := regularizer(made)) is not None:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return store.variables.setdefault(name, made) if keeps else made


class Template:
    """A function that makes its variables in its first call, and shares them in the others."""

    def __init__(self, function: Callable[..., Any], open_scope: Callable[[], Any]) -> None:
        self.func, self._open_scope, self._reuse = function, open_scope, False
        self.variable_scope: VariableScope | None = None

    def __call__(self, *args: object, **kwargs: object) -> Any:
        scope, store = self.variable_scope, _store()
        with variable_scope(scope, reuse=self._reuse) if scope else self._open_scope() as opened:
            self.variable_scope = scope or opened
            with setting(store, in_template=True):
                result = self.func(*args, **kwargs)
        self._reuse = True
        return result

    @property
    def variables(self) -> list[tf.Variable]:
        prefix = f"{self.variable_scope.name}/" if self.variable_scope else "/"
        return [v for name, v in _store().variables.items() if name.startswith(prefix)]

    @property
    def trainable_variables(self) -> list[tf.Variable]:
        return [variable for variable in self.variables if variable.trainable]


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Callable[..., Any] | None = None,
    **kwargs: object,
) -> Template:
    """`func_` in a variable scope of its own, whose variables all its calls share."""
    scope = functools.partial(variable_scope, unique_name_, name_, custom_getter=custom_getter_)
    made = Template(functools.partial(func_, **kwargs), scope)
    if create_scope_now_:
        with scope() as made.variable_scope:
            pass
    return made
