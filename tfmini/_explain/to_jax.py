"""tf.to_jax."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import jax
import numpy as np

from tfmini._checkpoint.objects import Walk
from tfmini._core import interop, nest
from tfmini._core.composite import Composite
from tfmini._core.context import setting
from tfmini._core.dtypes import DType
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.op import Array
from tfmini._core.spec import TensorSpec
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import is_trackable
from tfmini._core.values import Concrete
from tfmini._explain.explain import trace_of, traceable
from tfmini._graph import arguments
from tfmini._graph.concrete import ConcreteFunction, restructure
from tfmini._graph.plan import pure
from tfmini._graph.plan.plan import Plan
from tfmini._graph.under_jax import for_tracers
from tfmini._ops.random.state import is_stream
from tfmini._ops.variables import Variable

State = dict[str, jax.Array]
_ONE_NAME = '\nIf two of these sizes are always equal, give them one name: tf.TensorSpec(["n"]).'


def to_jax(
    function: Callable[..., object], /, *args: object, **kwargs: object
) -> tuple[Apply, State]:
    """A function, a module or a model as a pure function of JAX arrays. Not in TensorFlow.

    It is traced for these specs or tensors. `state` holds its variables and random state.

    >>> count = tf.Variable(0, name="count")
    >>> apply, state = tf.to_jax(lambda x: x * count.assign_add(1), tf.TensorSpec([None], tf.int32))
    >>> result, state = apply(state, np.array([5, 6], "int32"))
    >>> result.tolist(), int(state["count"]), int(count)
    ([5, 6], 1, 0)
    """
    with setting(graph=None, tapes=()):
        trace, _ = trace_of(traceable(function, "to_jax"), args, kwargs)
    apply = Apply(trace, getattr(function, "__self__", function))
    return apply, {path: _stored(cell) for path, cell in apply._cells.items()}


def _stored(cell: Cell) -> jax.Array:
    """A copy, to donate or to shard. Random state goes as 32-bit words, which JAX cannot narrow."""
    array = cell.value.numpy()
    with jax.enable_x64(True):
        return jax.numpy.array(array[:, None].view(np.uint32) if is_stream(cell) else array)


def _paths(cells: Sequence[Cell], owner: object) -> Iterator[tuple[str, Cell]]:
    """A variable goes by its place in the owner, or else by its name, as Keras's always do."""
    walk = Walk(owner) if is_trackable(owner) and not hasattr(owner, "get_config") else None
    things = zip(walk.things, walk.paths) if walk else ()
    places = {thing._cell: path for thing, path in things if isinstance(thing, Variable)}
    taken: set[str] = set()
    for cell in cells:
        name = places.get(cell) or ("random" if is_stream(cell) else cell.name.removesuffix(":0"))
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        path = next(each for each in names if each not in taken)
        taken.add(path)
        yield path, cell


def _given(array: Array, dtype: DType, name: str) -> Array:
    """With x64 off, JAX has made a 64-bit NumPy argument narrower."""
    if isinstance(array, int | float | complex):
        array = np.asarray(array, dtype.numpy)
    narrow = jax.dtypes.canonicalize_dtype(dtype.numpy)
    if not hasattr(array, "dtype") or array.dtype not in (dtype.numpy, narrow):
        found = getattr(array, "dtype", brief(array))
        raise ArgumentError(f"to_jax: {name} is {found}, but must be an array of {dtype.name}.")
    with jax.enable_x64(True):
        return array.astype(dtype.numpy)


def _arrays(item: object) -> object:
    if isinstance(item, Composite):
        return tuple(map(_arrays, item._components()))
    return item._eager.buffer.array if isinstance(item, Tensor) else item


class Apply:
    """`result, state = apply(state, *arrays)`. The arrays stand for the traced tensors, in order.

    `specs` has their types, with a symbol of `jax.export` for each None.
    """

    def __init__(self, trace: ConcreteFunction, owner: object) -> None:
        self._trace, self.__name__ = trace, trace.name
        self._plan = plan = Plan.of(for_tracers(trace.graph), trace.graph.outputs, True)
        pure.check_whole(plan)
        cells = list(plan.reads | plan.writes)
        for each in (*plan.inputs, *plan.outputs, *cells):
            if each.dtype.is_on_host:
                why = f"it takes, holds or gives a {each.dtype.name} tensor"
                pure.refuse(trace.name, why, None)
        self._cells = dict(_paths(cells, owner))

    @property
    def specs(self) -> tuple[jax.ShapeDtypeStruct, ...]:
        scope, found = jax.export.SymbolicScope(), []
        for number, spec in enumerate(self._trace._specs):
            if spec.shape.rank is None:
                raise ArgumentError(
                    f"to_jax: {spec} has no rank. Write a size or None for each axis."
                )
            sizes = [
                str(size) if size is not None else spec._names.get(axis, f"arg{number}_{axis}")
                for axis, size in enumerate(spec.shape)
            ]
            shape = jax.export.symbolic_shape(",".join(sizes), scope=scope)
            found.append(jax.ShapeDtypeStruct(shape, spec.dtype.numpy))
        return tuple(found)

    def _inputs(self, given: Sequence[object]) -> list[Array]:
        trace, leaves = self._trace, jax.tree.leaves(given)
        if len(leaves) != len(trace._specs):
            raise ArgumentError(
                f"to_jax: {trace.name} takes its state and arrays for {trace._specs}, but got "
                f"{len(leaves)} arrays."
            )
        arrays = [_given(x, s.dtype, f"`{s.name}`") for x, s in zip(leaves, trace._specs)]
        shapes = [[n if isinstance(n, int) else None for n in x.shape] for x in arrays]
        specs = [TensorSpec(shape, spec.dtype) for shape, spec in zip(shapes, trace._specs)]
        arguments.check_fit(trace.name, trace._names, trace._specs, specs)
        captures: list[Concrete] = list(trace.graph.captures)  # type: ignore[arg-type]
        return arrays + [v.buffer.array if interop.is_tracer(v) else v.numpy() for v in captures]

    def _state(self, state: Mapping[str, Array]) -> Iterator[tuple[Cell, Array]]:
        for path, cell in self._cells.items():
            if not isinstance(state, Mapping) or path not in state:
                raise ArgumentError(
                    f"to_jax: `state` lacks {path!r}. Pass the whole state, and then the arrays."
                )
            array = state[path]
            if is_stream(cell):
                with jax.enable_x64(True):
                    array = jax.lax.bitcast_convert_type(array, cell.dtype.numpy)
            if not Tensor(cell).shape.is_compatible_with(array.shape):
                raise ArgumentError(
                    f"to_jax: `state[{path!r}]` has shape {array.shape}, for {cell!r}."
                )
            yield cell, _given(array, cell.dtype, f"`state[{path!r}]`")

    def __call__(self, state: Mapping[str, Array], *arrays: object) -> tuple[object, State]:
        inputs = self._inputs(arrays)
        try:
            outputs, cells = pure.run(self._plan, inputs, dict(self._state(state)))
        except ShapeError as error:
            symbols = {str(n) for x in inputs for n in x.shape if not isinstance(n, int)}
            if sum(symbol in str(error) for symbol in symbols) > 1:
                error._reworded(after=_ONE_NAME)
            raise
        new = dict(state)
        for path, cell in self._cells.items():
            if cell in self._plan.writes:
                with jax.enable_x64(True):
                    as_given = jax.lax.bitcast_convert_type if is_stream(cell) else jax.numpy.astype
                    new[path] = as_given(cells[cell], state[path].dtype)
        tensors = [Tensor(interop.from_jax(array)) for array in outputs]
        result = restructure(self._trace.structured_outputs, tensors)
        return nest.map_structure(_arrays, result), new
