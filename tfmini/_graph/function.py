"""tf.function: when to trace, and which trace serves a call."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
import pkgutil
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from tfmini._core import nest, tracebacks
from tfmini._core.context import context
from tfmini._core.devices import JAX_DEVICE, PRECISION
from tfmini._core.errors import ArgumentError, UnimplementedError, brief, must_be
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import Trackable
from tfmini._core.values import Origin, key_of
from tfmini._engine.choice import Choices, keep
from tfmini._engine.settings import settings
from tfmini._graph import arguments, autograph
from tfmini._graph.compiler_ir import compiler_ir
from tfmini._graph.concrete import ConcreteFunction, restructure
from tfmini._graph.graph import Graph
from tfmini._graph.plan.history import History
from tfmini._graph.plan.plan import Plan
from tfmini._graph.traces import Traces
from tfmini._graph.under_jax import for_values

# How to run a call of tensors alone, the values that it captures, and the structure of its results.
Shortcut: TypeAlias = tuple[Callable[[list[Any]], list[Any]], list[Any], Any]


class Function(Trackable):
    """A Python function traced once for each kind of call, and compiled. See tf.function."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None,
        autograph: bool,
        jit_compile: bool,
        reduce_retracing: bool,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self._python_function = python_function
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._autograph, self._jit_compile = autograph, jit_compile
        self._reduce_retracing = reduce_retracing
        self._name = getattr(python_function, "__name__", type(python_function).__name__)
        self._instance: Callable[[], Any] | None = None  # of a method
        self._start()

    def _start(self) -> None:
        self._traces = Traces()
        self._served: dict[Hashable, ConcreteFunction] = {}  # by structure, dtypes and shapes
        self._shortcuts = Choices()  # the same for calls with tensors alone
        self._only: ConcreteFunction | None = None  # a lone trace, which takes tensors alone
        self._methods: dict[int, Function] = {}
        self._trace_count = 0
        self._history = History(self._name)
        self._locks: dict[int, threading.RLock] = {}  # by process, as a fork may find one held

    @property
    def python_function(self) -> Callable[..., Any]:
        body = self._python_function
        return body if self._instance is None else body.__get__(self._instance())

    @functools.cached_property
    def _parameters(self) -> arguments.Parameters:
        return arguments.Parameters(self.python_function, self._name)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if settings.functions_run_eagerly:
            return self.python_function(*args, **kwargs)
        try:
            key = None
            in_scope = context.tapes or context.strategy or context.graph or context.device
            if not (kwargs or in_scope or JAX_DEVICE.value or PRECISION.value):
                values = []
                for arg in args:
                    if arg.__class__ is not Tensor:
                        break
                    values.append(arg._value)
                else:
                    key = tuple(map(key_of, values))
                    if found := self._shortcuts.thread.chosen.get(key) or self._covered(key):
                        run, captures, template = found
                        results = run(values + captures)
                        if template.__class__ is Tensor:
                            return Tensor(results[0])
                        return restructure(template, map(Tensor, results))
            trace, tensors, lasting = self._select(args, kwargs, calling=True)
            result = trace._call(tensors)
        except Exception as error:
            tracebacks.hide_own_frames(error)
            raise
        if key is not None and lasting and len(tensors) == len(args) and self._has_fixed_defaults:
            graph = for_values(trace.graph, values)
            self._shortcut(key, trace, graph)
            if len(self._traces) == 1 and graph is trace.graph:
                self._only = trace
        return result

    def _shortcut(self, key: Hashable, trace: ConcreteFunction, graph: Graph) -> Shortcut:
        chosen = self._shortcuts.thread.chosen
        rest = list(graph.captures), trace.structured_outputs
        is_own = graph is trace.graph
        plan = trace._plan if is_own else Plan.of(graph, graph.outputs, self._jit_compile)
        run = plan.shortest_run(lambda shorter: keep(chosen, key, (shorter, *rest)))
        return keep(chosen, key, (run, *rest))

    def _covered(self, keys: tuple[Any, ...]) -> Shortcut | None:
        """A shortcut for new shapes, if there is one trace and they plainly fit it."""
        trace = self._only
        if trace is None or len(keys) != len(trace._specs):
            return None
        for (dtype, shape, _, origin), spec in zip(keys, trace._specs):
            fits = dtype is spec.dtype and TensorShape._of(shape).is_subtype_of(spec.shape)
            if not fits or spec._names or origin is Origin.JAX_TRACER:
                return None
        return self._shortcut(keys, trace, trace.graph)

    @functools.cached_property
    def _has_fixed_defaults(self) -> bool:
        defaults = [p.default for p in self._parameters.signature.parameters.values()]
        return not any(isinstance(default, list | dict) for default in defaults)

    def _bind(self, args: Sequence[object], kwargs: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """The arguments by name, and the signature's specs by name if there is one."""
        named = self._parameters.bind(args, kwargs)
        if self.input_signature is None:
            return named, None
        specs = self._parameters.bind(self.input_signature, {})
        if list(specs) != list(named):
            raise TypeError(
                f"{self._name}: input_signature covers {list(specs)}, but got {list(named)}."
            )
        return {k: arguments.conform(item, specs[k], k) for k, item in named.items()}, specs

    def _select(
        self, args: Sequence[object], kwargs: dict[str, Any], calling: bool
    ) -> tuple[ConcreteFunction, list[Any], bool]:
        """The trace for a call, the call's tensors, and whether it serves later calls too."""
        named, signature = self._bind(args, kwargs)
        leaves: list[Any] = []
        declared: dict[int, TensorSpec] = {}
        keys = [arguments.structure_key(item, leaves, declared) for item in named.values()]
        if calling and any(leaf.__class__ is TensorSpec for leaf in leaves):
            raise ArgumentError(
                f"{self._name}: a TensorSpec has no value. Use get_concrete_function."
            )
        # A strategy and a replica change what assignments, draws and optimizers trace to.
        scope = context.replica or context.strategy
        family = tuple(zip(named, keys)), scope and arguments.Identity(scope)
        typed = [declared.get(i, leaf) for i, leaf in enumerate(leaves)] if declared else leaves
        types = [x if x.__class__ is TensorSpec else (x.dtype, x.shape._sizes) for x in typed]
        is_eager = not (context.graph or context.tapes or scope)
        key = (family, is_eager, *types)
        trace = self._served.get(key)
        if trace is not None and calling and trace._is_usable():
            return trace, leaves, True
        specs = [x if isinstance(x, TensorSpec) else TensorSpec.from_tensor(x) for x in typed]
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if signature is not None:
                specs = self._signature_specs(signature, keys, named, leaves)
            exact = not calling or signature is not None
            trace = first = self._traces.find(family, specs, exact)
            if trace is None:
                if self._reduce_retracing and signature is None:
                    specs = self._traces.relaxed(family, specs)
                first, trace = self._trace(named, specs, leaves)
                self._history.traced(trace, calling)
                if trace._holds_tracers():
                    return first if calling else trace, leaves, False
                self._traces.add(family, trace)
                self._served.clear()
                self._shortcuts.reconsider()
                self._only = None
            elif calling and is_eager and self._reduce_retracing:
                values = [getattr(leaf, "_value", None) for leaf in leaves]
                trace = first = self._traces.stand_in(family, trace, values)
            if calling:
                keep(self._served, key, trace)
        return (first or trace) if calling else trace, leaves, first is trace

    def _signature_specs(
        self, signature: dict[str, Any], keys: list[Any], named: dict[str, Any], leaves: list[Any]
    ) -> list[TensorSpec]:
        specs: list[Any] = []
        names: list[str] = []
        for (name, item), found in zip(signature.items(), keys):
            if arguments.structure_key(item, specs) != found:
                raise ArgumentError(
                    f"{self._name}: `{name}` is {brief(named[name])}, but input_signature fixes it "
                    f"as {brief(item)}. Add a TensorSpec for it."
                )
            names += [name] * (len(specs) - len(names))
        specs = [s if isinstance(s, TensorSpec) else TensorSpec.from_tensor(s) for s in specs]
        arguments.check_fit(self._name, names, specs, leaves)
        return specs

    def _trace(
        self, named: dict[str, Any], specs: list[TensorSpec], leaves: list[Any]
    ) -> tuple[ConcreteFunction, ConcreteFunction]:
        """The traces for this call and for later ones, which differ if it makes variables."""

        def attempt() -> ConcreteFunction:
            trace = ConcreteFunction(self._parameters, named, specs, self._jit_compile)
            trace.graph.history = self._history
            body, converts = self.python_function, self._autograph
            trace._trace(autograph.converted(body, True) if converts else body, named, leaves)
            return trace

        first = later = attempt()
        if first.graph.makes_variables:
            later = attempt()
            if later.graph.makes_variables:
                raise ValueError(
                    f"{self._name} makes a new tf.Variable each time it runs, but a tf.function "
                    "may make variables on its first call only. Make them outside, or keep them."
                )
            once = [n for n in first.graph.nodes if n.has_effect and n not in first.graph.lifted]
            first = later if len(once) == sum(n.has_effect for n in later.graph.nodes) else first
        self._trace_count += 1
        return first, later

    def get_concrete_function(self, *args: object, **kwargs: object) -> ConcreteFunction:
        """The trace for these arguments, any of which may be a TensorSpec."""
        if not args and not kwargs and self.input_signature is not None:
            args = self.input_signature
        try:
            return self._select(args, kwargs, calling=False)[0]
        except Exception as error:
            tracebacks.hide_own_frames(error)
            raise

    def _trackable_children(self, save_type: str = "checkpoint", **_: object) -> dict[str, object]:
        traces = () if save_type == "checkpoint" else self._traces
        return {f"trace_{number}": trace for number, trace in enumerate(traces)}

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        if self.input_signature is not None:
            return [self.get_concrete_function()]
        return list(self._traces)

    _list_all_concrete_functions_for_serialization = _list_all_concrete_functions

    def experimental_get_tracing_count(self) -> int:
        """How many traces there have been."""
        return self._trace_count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signature of each trace, one to a line."""
        return "\n".join(trace.pretty_printed_signature(verbose) for trace in self._traces)

    def experimental_get_compiler_ir(self, *args: object, **kwargs: object) -> Callable[..., str]:
        """A function from `stage` to the "stablehlo", "hlo" or "optimized_hlo" of this call."""
        trace, leaves, _ = self._select(args, kwargs, calling=False)
        return functools.partial(compiler_ir, trace, leaves)

    def __get__(self, instance: object, owner: object = None) -> Any:
        if instance is None or self._instance or not inspect.isfunction(self._python_function):
            return self
        method = self._methods.get(id(instance))
        if method is None:
            method = object.__new__(Function)
            vars(method).update({k: v for k, v in vars(self).items() if k != "_parameters"})
            method._start()
            try:
                method._instance = weakref.ref(instance)
                weakref.finalize(instance, self._methods.pop, id(instance), None)
            except TypeError:
                method._instance = lambda: instance
            method = self._methods.setdefault(id(instance), method)
        return BoundFunction(method, instance)

    def __reduce__(self) -> tuple[object, ...]:
        """Its traces stay behind. As a decorator it has taken its body's name, and goes by that."""
        path = f"{self.__module__}:{getattr(self, '__qualname__', '')}"
        with contextlib.suppress(AttributeError, ImportError, ValueError):
            if pkgutil.resolve_name(path) is self:
                return pkgutil.resolve_name, (path,)
        return Function, (self.python_function, *self._options)

    def __deepcopy__(self, memo: dict[int, object]) -> Function:
        return Function(copy.deepcopy(self.python_function, memo), *self._options)

    @property
    def _options(self) -> tuple[Sequence[Any] | None, bool, bool, bool]:
        return self.input_signature, self._autograph, self._jit_compile, self._reduce_retracing


class BoundFunction(Function):
    """A tf.function as the method of one object, which it keeps alive.

    It shares its state with the Function that has that object's traces, and holds it weakly.
    """

    __slots__ = ("_function", "__self__")
    __wrapped__ = Function.python_function

    def __init__(self, function: Function, instance: Any) -> None:
        self._function, self.__self__, self.__dict__ = function, instance, vars(function)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.__self__, self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundFunction) and self._function is other._function

    def __hash__(self) -> int:
        return id(self._function)


class _Alternative(Function):
    """Another function's twin for cuDNN, which Keras 2 offers to the optimiser. XLA needs none."""

    def get_concrete_function(self, *args: object, **kwargs: object) -> Any:
        return self

    def add_to_graph(self) -> None: ...

    def add_gradient_functions_to_graph(self) -> None: ...


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: object = None,
    experimental_autograph_options: object = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Trace a Python function once for each kind of call, and run it compiled by XLA.

    It runs on NumPy until compiling pays, or with `jit_compile=True` is compiled at once.

    >>> @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    ... def flip(x):
    ...     print("traced for", x.shape)
    ...     return tf.reverse(x, [1])
    >>> flip([[1.0, 2.0]]).numpy().tolist(), flip(tf.ones([3, 2])).shape
    traced for (None, 2)
    ([[2.0, 1.0]], TensorShape([3, 2]))
    """
    if experimental_autograph_options is not None or experimental_follow_type_hints:
        raise UnimplementedError(
            "function: tfmini has no `experimental_autograph_options` or "
            "`experimental_follow_type_hints`. Leave them out."
        )
    if input_signature is not None and not (
        isinstance(input_signature, list | tuple)
        and all(isinstance(spec, TypeSpec) for spec in nest.flatten(input_signature))
    ):
        wanted = "a list or tuple of tf.TensorSpec, which may be nested"
        raise must_be("function", "input_signature", input_signature, wanted)

    def decorate(body: Callable[..., object]) -> Function:
        if not callable(body):
            raise must_be("function", "func", body, "callable")
        compiled = bool(jit_compile or experimental_compile)
        relaxed = bool(reduce_retracing or experimental_relax_shapes)
        is_twin = (experimental_attributes or {}).get("api_preferred_device") == "GPU"
        kind = _Alternative if is_twin else Function
        return kind(body, input_signature, autograph, compiled, relaxed)

    return decorate if func is None else decorate(func)
