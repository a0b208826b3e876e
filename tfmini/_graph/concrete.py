"""ConcreteFunction: one trace, and how a call of it runs, is inlined, or goes on a tape."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from tfmini._autodiff.backward import CUSTOM_GRADIENT, DIFFERENTIABLE, summed
from tfmini._core import hooks, interop, nest, rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH, INEXACT, SHAPE_OF
from tfmini._core.errors import ArgumentError, OpError, brief
from tfmini._core.op import Op, Tensors, Upstreams
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, is_known, unknown
from tfmini._core.spec import TensorSpec
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import Trackable
from tfmini._core.values import Concrete, Value
from tfmini._graph import arguments
from tfmini._graph.arguments import Identity
from tfmini._graph.graph import Graph, Symbolic
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan
from tfmini._graph.replay import inline, or_unused, pull_back, saved_values
from tfmini._graph.under_jax import for_values
from tfmini._ops.array.shapes import ensure_shape

recorded: list[Graph] | None = None  # the traces since tf.summary.trace_on


def finish(graph: Graph, returned: Any) -> Any:
    """Make the tensors in `returned` the graph's outputs, and give it back with them in place."""

    def own(leaf: Any) -> Any:
        if leaf is None or getattr(leaf, "_is_operation", False):
            return None
        try:
            tensor = as_tensor(leaf, op=graph.name, argument="the returned value")
        except OpError as error:
            raise error._reworded(after=" Return tensors, or lists and dicts of them.") from None
        graph.outputs.append(graph.own(tensor._value))
        return Tensor(graph.outputs[-1])

    return nest.map_structure(own, nest.without_variables(returned), expand_composites=True)


def restructure(template: Any, tensors: Iterable[object]) -> Any:
    """What `finish` gave, with other tensors."""
    tensors = iter(tensors)
    if template.__class__ is Tensor:
        return next(tensors)
    if (children := nest.children(template, True)) is None:
        return None
    made = [next(tensors) if c.__class__ is Tensor else restructure(c, tensors) for c in children]
    return nest.rebuild(template, made)


def call(graph: Graph, tensors: Sequence[Tensor], always_compile: bool) -> list[Tensor]:
    """The outputs of a finished graph for these arguments, in whatever mode the thread is in."""
    inputs = [*tensors, *map(Tensor, graph.captures)]
    if context.graph is not None:
        first = len(context.graph.nodes)
        results = inline(graph, inputs)
        context.graph.inlined(context.graph.nodes[first:])
        return results
    values = [tensor._value for tensor in inputs]
    if context.tapes:
        taped = graph.memo.get(_Taped) or graph.memo.setdefault(_Taped, _Taped(graph))
        if any([tape.wants(values, taped.cells) for tape in context.tapes]):
            results = _CALL(*inputs, taped=taped, compiled=always_compile, variables=taped.cells)
            return results[: len(graph.outputs)]
    plan = Plan.of(for_values(graph, values), graph.outputs, always_compile)
    return [Tensor(value) for value in _run(plan, values)]


def narrowed(tensor: Tensor, shape: TensorShape) -> Tensor:
    """`tensor`, which is checked if less is known of its shape."""
    return tensor if tensor.shape.is_subtype_of(shape) else ensure_shape(tensor, shape)


def staged(name: str, function: Callable[[], Any]) -> Any:
    """Call a function that needs a graph. Eagerly it is traced, and run at once."""
    if context.graph is not None:
        return function()
    graph = Graph(name)
    with graph.tracing():
        template = finish(graph, function())
    return restructure(template, call(graph, [], False))


def _run(plan: Plan, values: list[Any]) -> list[Any]:
    for value in values:
        if isinstance(value, Symbolic):
            raise value.leaked()
    return [v if isinstance(v, Concrete) else Concrete.shape_only(v) for v in plan.run(values)]


class _Taped:
    """A graph whose call is one entry on a tape, with the plans and graphs of its two passes."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.saved = graph, saved_values(graph)
        self.cells = graph.differentiable_cells()
        self.sources: list[Value] = [*graph.inputs, *self.cells]
        self._backward: dict[Hashable, tuple[Graph, Any]] = {}

    def run(self, values: list[Concrete], compiled: bool) -> list[Any]:
        graph, outputs = for_values(self.graph, values), [*self.graph.outputs, *self.saved]
        return _run(Plan.of(graph, outputs, compiled, self._unread_histories), values)

    @functools.cached_property
    def _unread_histories(self) -> frozenset[Symbolic]:
        """Those of which no backward pass needs more than the shape. A TensorArray's are huge."""
        graph, saved = self.graph, self.saved
        histories = {v for v in saved if v.shape is None and v.node and v.node.graphs}
        # Through a custom gradient, a second derivative may read what the first does not.
        if not histories or any(node.op is CUSTOM_GRADIENT for node in graph.all_nodes()):
            return frozenset()
        try:
            backward, _ = self._trace([v.dtype in DIFFERENTIABLE for v in graph.outputs], None)
        except RecursionError:
            raise
        except Exception:  # some gradient is undefined, and perhaps never asked for
            return frozenset()
        needs = Plan.of(backward, backward.outputs, False).needs[len(graph.inputs) :]
        read = {value for value, need in zip(saved, needs) if need > Need.SHAPE}
        return frozenset(histories - read - set(graph.outputs))

    def _trace(self, seeded: Sequence[bool], wanted: list[bool] | None) -> tuple[Graph, Any]:
        graph, backward = self.graph, Graph(f"the gradient of {self.graph.name}")
        targets = [*itertools.compress(graph.outputs, seeded)]
        sources = [*itertools.compress(self.sources, wanted or itertools.repeat(True))]
        with backward.tracing():
            inputs, saved, seeds = (
                [Tensor(backward.argument(v.dtype, v.shape, v.label)) for v in group]
                for group in (graph.inputs, self.saved, targets)
            )
            terms = pull_back(graph, inputs, saved, zip(targets, seeds), sources)
            mine: dict[Value, Tensor] = dict(zip(graph.inputs, inputs))
            likes = [s.read() if isinstance(s, Cell) else mine[s] for s in sources]
            return backward, finish(backward, [*map(summed, terms, likes)])

    def pull_back(
        self, upstreams: Upstreams, results: Tensors, operands: Tensors, wanted: Any, compiled: bool
    ) -> list[Any]:
        count = len(self.graph.outputs)
        seeded = [upstream is not None for upstream in upstreams[:count]]
        if (key := (*seeded, *wanted)) not in self._backward:
            self._backward[key] = self._trace(seeded, wanted)
        backward, template = self._backward[key]
        given = [*operands, *results[count:], *itertools.compress(upstreams, seeded)]
        gradients = iter(restructure(template, call(backward, given, compiled)))
        found = [next(gradients) if is_wanted else None for is_wanted in wanted]
        return or_unused(found, self.graph, self.sources)


_CALL = Op(
    "call",
    {"*inputs": EACH},
    lambda *_, **__: [],
    pullback=lambda *args, taped, compiled, variables: taped.pull_back(*args, compiled),
    run=lambda values, attrs: attrs["taped"].run(values, attrs["compiled"]),
)


_RESULTS = Op("results", {"*results": EACH}, lambda *_: [], passes_gradient=True)


def _tied(results: list[Tensor]) -> list[Tensor]:
    """The results of an inlined call, of which tapes still see that they came together."""
    inexact = [result for result in results if result.dtype in INEXACT]
    if len(inexact) < 2:
        return results
    tied = iter(_RESULTS.with_saved_results(inexact, {}, inexact))
    return [next(tied) if result.dtype in INEXACT else result for result in results]


def _borrow_names(inner: Shape, outer: Shape) -> None:
    """Let the errors of a nested function speak in the size names of its caller."""
    for mine, theirs in zip(inner or (), outer or ()):
        if not is_known(mine) and not is_known(theirs) and repr(theirs).isidentifier():
            mine.symbols[0].name = mine.symbols[0].name or theirs.symbols[0].name


def _named_sizes_rule(*values: Value, names: tuple[Any, ...]) -> list[Value]:
    sizes: dict[str, Any] = {}
    for value, named in zip(values, names):
        for axis, name in named:
            size = value.shape[axis] if value.shape else unknown()
            sizes[name] = rules.merge_size(sizes.get(name, size), size, f"the sizes named {name!r}")
    return []


_NAMED_SIZES = Op("function", {"*arguments": SHAPE_OF}, _named_sizes_rule, effect=True)


def _entries(item: Any) -> list[Any]:
    return nest.flatten(item) if nest.is_nested(item) else []


class ConcreteFunction(Trackable):
    """A function traced for one signature. Its results' static shapes are in `structured_outputs`.

    >>> double = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec([None]))
    >>> double.structured_outputs.shape, double(tf.ones([2])).numpy().tolist()
    (TensorShape([None]), [2.0, 2.0])
    """

    def __init__(
        self,
        parameters: arguments.Parameters,
        named: Mapping[str, Any],
        specs: Sequence[TensorSpec],
        always_compile: bool,
    ) -> None:
        self._parameters, self._always_compile = parameters, always_compile
        self._structure_keys: dict[str, Hashable] = {}
        self._names: list[str] = []  # of the argument that holds each tensor
        for name, item in named.items():
            leaves: list[Any] = []
            self._structure_keys[name] = arguments.structure_key(item, leaves)
            self._names += [name.lstrip("*")] * len(leaves)
        self._specs = [TensorSpec.from_spec(s, s.name or n) for s, n in zip(specs, self._names)]
        remaining = iter(self._specs)
        self._signature = {
            name: key if isinstance(key, Identity) else arguments.with_leaves(item, remaining)
            for (name, item), key in zip(named.items(), self._structure_keys.values())
        }
        self.graph = Graph(parameters.name, context.graph)
        self.structured_outputs: Any = None

    def _trace(self, body: Callable[..., Any], named: Mapping[str, Any], given: list[Any]) -> None:
        graph, sizes = self.graph, {}  # type: ignore[var-annotated]
        inputs = [graph.argument(s.dtype, s._symbolic(sizes), str(s.name)) for s in self._specs]
        graph.given = {i: t._value for i, t in zip(inputs, given) if isinstance(t, Tensor)}
        for inner, outer in graph.given.items():
            _borrow_names(inner.shape, outer.shape)
        tensors = map(Tensor, inputs)
        traced = {name: arguments.with_leaves(item, tensors) for name, item in named.items()}
        args, kwargs = self._parameters.unbind(traced)
        before = {name: _entries(item) for name, item in traced.items()}
        try:
            with graph.tracing():
                self.structured_outputs = finish(graph, body(*args, **kwargs))
        finally:
            graph.given, graph.lifted = {}, {node: [] for node in graph.lifted}  # frees the data
        for name, item in traced.items():
            if list(map(id, _entries(item))) != list(map(id, before[name])):
                raise ValueError(
                    f"{self.name} changes its argument `{name}`, but a tf.function works on a copy "
                    "of each list and dict, and the change would be lost. Return the new one."
                )
        if not any(isinstance(value, Symbolic) for value in graph.captures):
            graph.parent = None
        if recorded is not None and context.graph is None:
            recorded.append(graph)

    def _holds_tracers(self) -> bool:
        """Whether it closes over tracers of JAX, which die when their transformation returns."""
        return any(map(interop.is_tracer, self.graph.captures))

    def _is_usable(self) -> bool:
        """False once it has captured tensors of a trace that is over."""
        if self.graph.parent is None or context.graph is None:
            return self.graph.parent is None
        outer = [value.graph for value in self.graph.captures if isinstance(value, Symbolic)]
        return set(outer) <= set(context.graph.lineage())

    def _call(self, tensors: Sequence[Tensor]) -> Any:
        if context.graph is not None:  # the caller may know less of a shape than the signature
            tensors = [narrowed(tensor, spec.shape) for tensor, spec in zip(tensors, self._specs)]
            if any(spec._names for spec in self._specs):
                names = tuple(tuple(spec._names.items()) for spec in self._specs)
                _NAMED_SIZES(*tensors, names=names)
        results = call(self.graph, tensors, self._always_compile)
        return restructure(self.structured_outputs, _tied(results) if context.graph else results)

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan.of(self.graph, self.graph.outputs, self._always_compile)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call([as_tensor(tensor) for tensor in self._bind(args, kwargs)])

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The tensors of a call, which must fit the trace."""
        is_flat = len(args) == len(self._specs) and all(isinstance(arg, Tensor) for arg in args)
        if is_flat and not kwargs:  # the trace's tensors alone, in the order of `inputs`
            arguments.check_fit(self.name, self._names, self._specs, args)
            return list(args)
        alias = {spec.name: name for spec, name in zip(self._specs, self._names)}
        kwargs = {k if k in self._signature else alias.get(k, k): v for k, v in kwargs.items()}
        named, tensors = self._parameters.bind(args, kwargs, partial=True), []  # type: ignore[var-annotated]
        signature = self._parameters.signature
        left_out = signature.parameters.keys() - signature.bind_partial(*args, **kwargs).arguments
        for name in {**self._signature, **named}:
            spec = self._signature.get(name)
            has_tensors = name.lstrip("*") in self._names
            if name in left_out and not has_tensors:
                continue
            if name not in named or name not in self._signature:
                raise TypeError(f"{self.name}: `{name}` is missing or unexpected. It takes {self}.")
            item = arguments.conform(named[name], spec, name) if has_tensors else named[name]
            if arguments.structure_key(item, tensors) != self._structure_keys[name]:
                raise ArgumentError(
                    f"{self.name}: this trace is for `{name}` = {brief(spec)}, but got "
                    f"{brief(item)}. Call the tf.function itself, which traces as needed."
                )
        arguments.check_fit(self.name, self._names, self._specs, tensors)
        return tensors

    @property
    def name(self) -> str:
        return self._parameters.name

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        named = {k: v.get() if isinstance(v, Identity) else v for k, v in self._signature.items()}
        args, kwargs = self._parameters.unbind(named)
        return tuple(args), kwargs

    @property
    def inputs(self) -> list[Tensor]:
        return [Tensor(value) for value in self.graph.inputs]

    @property
    def outputs(self) -> list[Tensor]:
        return [Tensor(value) for value in self.graph.outputs]

    @property
    def function_def(self) -> Any:
        """The trace in TensorFlow's op types, as a FunctionDef."""
        return hooks.function_def(self.graph)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    @property
    def variables(self) -> tuple[Any, ...]:
        cells = {c: None for n in self.graph.all_nodes() for c in n.attrs.get("variables", ())}
        return tuple(v for cell in cells if cell.owner and (v := cell.owner()) is not None)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Nothing to do: a call inlines the trace into whatever graph it is made in."""

    def add_gradient_functions_to_graph(self, g: Any = None) -> None:
        """Nothing to do: gradients are traced when they are asked for."""

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        given = ", ".join(f"{name.lstrip('*')}={spec!r}" for name, spec in self._signature.items())
        result = restructure(self.structured_outputs, map(TensorSpec.from_tensor, self.outputs))
        return f"{self.name}({given})" + (f" -> {result!r}" if verbose else "")

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature()}>"
