"""Which functions are converted, and the public face of AutoGraph."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import sys
import sysconfig
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from tfmini._core.context import context
from tfmini._core.errors import ArgumentError, OperatorNotAllowedInGraphError, must_be
from tfmini._graph.autograph import branching, looping, source
from tfmini._graph.autograph.builtins import OVERLOADS
from tfmini._graph.autograph.rewrite import OPERATORS, SITES, Rewriter

# Packages that never branch on a traced tensor. Converting them would only cost time.
_ON_REQUEST = frozenset({"keras", "tf_keras", "tensorflow_probability"})  # but in a tf.function
_LIBRARIES = _ON_REQUEST | frozenset(
    {"tfmini", "jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "absl", "google", "PIL"}
    | {"pandas", "matplotlib", "einops", "tqdm", "IPython", "_pytest", "optree"}
)
_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_CONVERTIBLE = frozenset(
    number
    for name, number in dis.opmap.items()
    if any(word in name for word in ("CALL", "JUMP", "NOT", "FOR_ITER", "MAKE_FUNCTION"))
)
_conversions: dict[int, tuple[CodeType, Any] | str | None] = {}


class Unconverted:
    """Around a function that stays Python: tells why, if it then branches on a tensor."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self.reason = name, reason

    def around(self, function: Callable[..., object]) -> Callable[..., Any]:
        def unconverted(*args: object, **kwargs: object) -> Any:
            with self:
                return function(*args, **kwargs)

        return unconverted

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: object, traceback: Any) -> None:
        if not isinstance(error, OperatorNotAllowedInGraphError):
            return
        innermost = None
        while traceback is not None:
            frame, traceback = traceback.tb_frame, traceback.tb_next
            innermost = innermost if _package(frame.f_globals) == "tfmini" else frame.f_code
        if innermost and innermost.co_name == self.name and "AutoGraph left" not in str(error):
            error.args = (
                f"{error} AutoGraph left the control flow of {self.name} to Python, because "
                f"{self.reason}. Change that, or write tf.cond or tf.while_loop.",
            )


def _package(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def _is_library(function: FunctionType) -> bool:
    package = _package(function.__globals__)
    return package in _LIBRARIES or (
        package in sys.stdlib_module_names and function.__code__.co_filename.startswith(_STANDARD)
    )


def _rewritten(function: FunctionType) -> tuple[Any, list[Any]] | str:
    code, sites = function.__code__, []  # type: ignore[var-annotated]
    tree = source.definition(code, function.__globals__)
    if isinstance(tree, str):
        return tree
    rewriter = Rewriter(sites, source.class_of(code), "__class__" in code.co_freevars)
    return ast.fix_missing_locations(rewriter.function(tree)), sites


def _convert(function: FunctionType) -> tuple[CodeType, Any] | str | None:
    """New code and its sites, or why there is none, or None if the function needs none."""
    code = function.__code__
    is_async = code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
    if OPERATORS in code.co_freevars or is_async or _CONVERTIBLE.isdisjoint(code.co_code[::2]):
        return None
    if isinstance(found := _rewritten(function), str):
        return found
    return source.compiled(found[0], code, (OPERATORS, SITES)), found[1]


def _converted_function(function: FunctionType, requested: bool) -> Callable[..., Any]:
    if _is_library(function) and not (requested and _package(function.__globals__) in _ON_REQUEST):
        return _misplaced_options if function is set_loop_options else function
    original = function.__code__
    if id(original) not in _conversions:  # equal code may come from different files
        _conversions[id(original)] = _convert(function)
        weakref.finalize(original, _conversions.pop, id(original), None)
    found = _conversions[id(original)]
    if found is None:
        return function
    if isinstance(found, str):
        return Unconverted(original.co_name, found).around(function)
    code, sites = found
    cells = dict(zip(original.co_freevars, function.__closure__ or ()))
    cells |= {OPERATORS: _OPERATORS, SITES: CellType(sites)}
    closure = tuple(cells[name] if name in cells else CellType() for name in code.co_freevars)
    made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def converted(function: Any, requested: bool = False) -> Callable[..., Any]:
    """What is called in place of `function` while tracing. Keras's only if `requested`."""
    kind = type(function)
    if kind is FunctionType:
        return _converted_function(function, requested)
    if kind is MethodType:
        inner = converted(function.__func__, requested)
        return function if inner is function.__func__ else MethodType(inner, function.__self__)
    if kind is functools.partial:
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if id(function) in OVERLOADS:
        return OVERLOADS[id(function)]
    method = next((vars(c)["__call__"] for c in kind.__mro__ if "__call__" in vars(c)), None)
    if type(method) is FunctionType and not isinstance(function, type):
        return converted(MethodType(method, function))
    return function


def for_now(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which is converted if a graph is being traced."""
    return function if context.graph is None else converted(function)


_OPERATORS = CellType(
    SimpleNamespace(
        converted=converted,
        Unconverted=Unconverted,
        **{n: getattr(looping, n) for n in ("while_", "for_", "LoopOptions")},
        **{n: getattr(branching, n) for n in ("if_", "if_else", "and_", "or_", "not_", "chain")},
    )
)


def to_code(
    entity: object, recursive: bool = True, experimental_optional_features: object = None
) -> str:
    """The source of a function as AutoGraph rewrites it. Callees are converted when called.

    >>> def size(x):
    ...     return x if x > 0 else -x
    >>> print(tf.autograph.to_code(size))
    def size(x):
        return ag__.if_else(x > 0, lambda: x, lambda: -x)
    """
    if not recursive or experimental_optional_features is not None:
        raise ArgumentError(
            "to_code: tfmini always converts callees, and has no optional features. Leave out "
            "`recursive` and `experimental_optional_features`."
        )
    function = getattr(entity, "python_function", entity)
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        raise must_be("to_code", "entity", entity, "a Python function")
    if isinstance(found := _rewritten(function), str):
        raise ArgumentError(f"to_code: {function.__name__} cannot be converted: {found}.")
    return ast.unparse(found[0])


def to_graph(
    entity: object, recursive: bool = True, experimental_optional_features: object = None
) -> Any:
    """A function as AutoGraph rewrites it, to be called while tracing.

    >>> size = tf.autograph.to_graph(lambda x: x if x > 0 else -x)
    >>> size(-2)
    2
    """
    if not recursive or experimental_optional_features is not None or not callable(entity):
        raise ArgumentError(
            "to_graph: pass a function alone. tfmini always converts callees, and has no optional "
            "features."
        )
    return converted(entity)


def do_not_convert(func: Callable[..., object] | None = None) -> Any:
    """Decorate a function so that AutoGraph leaves it, and what it calls, to Python.

    >>> @tf.autograph.experimental.do_not_convert
    ... def count(x):
    ...     return sum(1 for _ in x)
    >>> int(tf.function(count)(tf.ones([3])))
    3
    """
    if func is None:
        return do_not_convert
    left = Unconverted(getattr(func, "__name__", ""), "it is marked do_not_convert")
    return functools.wraps(func)(left.around(func))


def set_loop_options(
    parallel_iterations: object = None,
    swap_memory: object = None,
    maximum_iterations: object = None,
    shape_invariants: object = None,
) -> None:
    """As the first statement of a loop's body, give arguments to the tf.while_loop it becomes.

    >>> @tf.function
    ... def doubled(x, times):
    ...     for _ in tf.range(times):
    ...         tf.autograph.experimental.set_loop_options(shape_invariants=[(x, [None])])
    ...         x = tf.concat([x, x], 0)
    ...     return x
    >>> doubled(tf.ones([1]), tf.constant(3)).shape
    TensorShape([8])
    """


def _misplaced_options(*_: object, **__: object) -> None:
    raise ArgumentError(
        "set_loop_options must be the first statement of a loop's body, and keep its name."
    )
