"""numpy_function and py_function: Python that runs each time a graph does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmini._autodiff.backward import Recording, dense
from tfmini._core import dtypes, errors, nest
from tfmini._core.composite import Composite
from tfmini._core.context import HOST, context, setting
from tfmini._core.convert import as_tensor, wrap, wrap_object
from tfmini._core.dtypes import EACH, INEXACT, DType, as_dtype
from tfmini._core.errors import ArgumentError, OpError, brief, must_be
from tfmini._core.op import Array, Attrs, Namespace, Op, Tensors, Upstreams
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Value
from tfmini._graph.graph import Symbolic
from tfmini._graph.v1.graph import last_operation
from tfmini._ops.array.create import convert_to_tensor
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape, shape

_CLASSES: dict[Any, type[OpError]] = {
    (ValueError, TypeError): errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
    Exception: errors.UnknownError,
}


def _eagerly(*tapes: Recording) -> AbstractContextManager[None]:
    device = None if context.device is HOST else context.device
    return setting(graph=None, tapes=tapes, device=device)


def _called(op: str, func: Callable[..., object], arguments: Sequence[object]) -> object:
    try:
        return func(*arguments)
    except OpError:
        raise
    except Exception as error:
        kind = next(kind for caught, kind in _CLASSES.items() if isinstance(error, caught))
        raise kind(f"{op}: `func` raised {type(error).__name__}: {error}") from error


def _counted(returned: object, count: int, op: str) -> list[Any]:
    """What a callback returned, as one item for each dtype of `Tout`."""
    results = [] if returned is None else nest.listed(returned)
    if len(results) != count:
        raise ArgumentError(
            f"{op}: `func` returned {brief(returned)}, but `Tout` asks for {count} values. Return "
            "one array for each of its dtypes."
        )
    return results


def _rule(*_: Value, func: object, types: tuple[DType, ...]) -> list[Value]:
    return [Value(dtype, None) for dtype in types]


def _numpy_kernel(xp: Namespace, *arrays: Array, func: Any, types: tuple[DType, ...]) -> list[Any]:
    op, results = "numpy_function", []
    with _eagerly():
        returned = _counted(_called(op, func, [x.copy()[()] for x in arrays]), len(types), op)
        for position, (item, dtype) in enumerate(zip(returned, types)):
            # A Python number has no dtype of its own to be wrong.
            wanted = None if hasattr(item, "dtype") and np.size(item) else dtype
            result = as_tensor(item, wanted, op="numpy_function", argument=f"result {position}")
            if result.dtype is not dtype:
                raise ArgumentError(
                    f"numpy_function: result {position} of `func` is {result.dtype.name}, but "
                    f"`Tout` says {dtype.name}. Convert it with .astype, or change `Tout`."
                )
            results.append(result._eager.numpy())
    return results


_NUMPY_FUNCTION, _PURE_NUMPY_FUNCTION = (
    Op("numpy_function", {"*inp": EACH}, _rule, _numpy_kernel, runs_on="host", effect=effect, id=id)
    for id, effect in [("numpy_function", True), ("pure_numpy_function", False)]
)


@dataclass(eq=False)
class _Run:
    """One call of a py_function, kept for its gradient: a further call, on the same tape."""

    recording: Recording
    inputs: list[Tensor]
    outputs: list[Tensor]


def _tensor_run(values: Sequence[Any], attrs: Attrs) -> list[Concrete]:
    """Calls `func(*tensors)`. The last result is a _Run, and a gradient's first operand is one."""
    for value in values:
        if isinstance(value, Symbolic):
            raise value.leaked()
    func, types = attrs["func"], attrs["types"][:-1]
    recording, inputs = Recording(), [Tensor(value.alias()) for value in values]
    if isinstance(func, _Backward):
        earlier = values[0].numpy().item()
        recording = earlier.recording
        inputs[1 : len(earlier.inputs) + 1] = earlier.inputs
    for tensor in inputs:
        recording.watch(tensor._value)
    with _eagerly(recording):
        returned = _counted(_called("py_function", func, inputs), len(types), "py_function")
        outputs = [
            as_tensor(item, dtype, op="py_function", argument=f"result {position}", truncate=True)
            for position, (item, dtype) in enumerate(zip(returned, types))
        ]
    kept = wrap_object(_Run(recording, inputs, outputs))
    return [tensor._eager.alias() for tensor in (*outputs, kept)]


def _tensor_kernel(xp: Namespace, *arrays: Array, given: tuple[DType, ...], **attrs: object) -> Any:
    values = [wrap(array, dtype)._value for array, dtype in zip(arrays, given)]
    return [result.numpy() for result in _tensor_run(values, attrs)]


@dataclass(eq=False)
class _Backward:
    """The gradients of the `wanted` inputs of a run, from those of its `seeded` outputs."""

    seeded: list[int]
    wanted: list[int]

    def __call__(self, kept: Tensor, *tensors: Tensor) -> list[Tensor]:
        run = kept._eager.numpy().item()
        upstreams = tensors[len(run.inputs) :]
        seeds = [(run.outputs[i]._value, g) for i, g in zip(self.seeded, upstreams)]
        sources = [run.inputs[i] for i in self.wanted]
        terms = run.recording.backward(seeds, [source._value for source in sources])
        return [dense(each, source) for each, source in zip(terms, sources)]


def _tensor_pullback(
    upstreams: Upstreams, results: Tensors, operands: Tensors, wanted: list[bool], **_: object
) -> list[Any]:
    seeded = [i for i, upstream in enumerate(upstreams[:-1]) if upstream is not None]
    places = [i for i, x in enumerate(operands) if wanted[i] and x.dtype in INEXACT]
    inputs = [results[-1], *operands, *(upstreams[i] for i in seeded)]
    found = _call(_Backward(seeded, places), inputs, [operands[i].dtype for i in places])
    gradients = {i: reshape(g, shape(operands[i])) for i, g in zip(places, found)}
    return [gradients.get(i) for i in range(len(operands))]


_PY_FUNCTION = Op(
    "py_function",
    {"*inp": EACH},
    lambda *_, types, **__: [*(Value(t, None) for t in types[:-1]), Value(types[-1], ())],
    _tensor_kernel,
    pullback=_tensor_pullback,
    runs_on="host",
    effect=True,
    run=_tensor_run,
)


def _call(func: object, inputs: Tensors, types: Sequence[DType]) -> Tensors:
    given = tuple(tensor.dtype for tensor in inputs)
    return _PY_FUNCTION(*inputs, func=func, given=given, types=(*types, dtypes.variant))[:-1]


def _decorating(call: Callable[..., Any], op: str, func: object, inp: object, out: object) -> Any:
    """`call(func, inp)`, or without `inp` a decorator."""
    if out is None:
        raise ArgumentError(f"{op}: `Tout` is missing. Give the dtype of each result, or [].")
    if func is None:
        return lambda func: _decorating(call, op, func, inp, out)
    if not callable(func):
        raise must_be(op, "func", func, "callable")
    if inp is None:
        return functools.wraps(func)(lambda *args: call(func, args))
    if not isinstance(inp, list | tuple):
        raise must_be(op, "inp", inp, "a list. Write [x]")
    return call(func, inp)


def _as_declared(results: list[Any], declared: object) -> Any:
    if not isinstance(declared, list | tuple):
        return results[0]
    return results if results or context.graph is None else last_operation()


def numpy_function(
    func: Callable[..., object] | None = None,
    inp: Sequence[object] | None = None,
    Tout: object = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Call a function of NumPy arrays whenever the graph runs. It has no gradient.

    Its results have unknown rank until `set_shape`, which is checked. Eagerly, as in TensorFlow,
    this is a plain call, whose results keep their own dtypes.

    >>> median = tf.function(lambda x: tf.numpy_function(np.median, [x], tf.float32))
    >>> float(median(tf.constant([1.0, 9.0, 2.0])))
    2.0
    """

    def call(func: Callable[..., object], inp: Sequence[object]) -> Any:
        types = tuple(as_dtype(dtype) for dtype in nest.listed(Tout))
        if context.graph is None:
            arrays = [np.array(as_tensor(x) if converts_to_tensor(x) else x) for x in inp]
            with _eagerly():
                returned = nest.flatten(func(*arrays))
                results = [x if x is None else convert_to_tensor(x) for x in returned]
            return results[0] if len(results) == 1 else results
        tensors = [as_tensor(x, op="numpy_function", argument="inp") for x in inp]
        op = _NUMPY_FUNCTION if stateful else _PURE_NUMPY_FUNCTION
        return _as_declared(op(*tensors, func=lambda *a: func(*a), types=types), Tout)

    return _decorating(call, "numpy_function", func, inp, Tout)


def py_function(
    func: Callable[..., object] | None = None,
    inp: Sequence[object] | None = None,
    Tout: object = None,
    name: str | None = None,
) -> Any:
    """Call a function of eager tensors whenever the graph runs. Gradients reach `inp`.

    A result has unknown rank unless `Tout` gives a TensorSpec for it, which is checked.

    >>> @tf.py_function(Tout=tf.float32)
    ... def positive(x):
    ...     return x if x.numpy() > 0 else -x
    >>> float(tf.function(positive)(tf.constant(-2.0)))
    2.0
    """

    def call(func: Callable[..., object], inp: Sequence[object]) -> Any:
        inp = [
            x if isinstance(x, Composite) else as_tensor(x, op="py_function", argument="inp")
            for x in inp
        ]
        templates = [
            each._template() if isinstance(each, TypeSpec) else TensorSpec(None, each)
            for each in nest.listed(Tout)
        ]
        outline = nest.map_structure(lambda _: None, inp, expand_composites=True)

        def flat(*tensors: Tensor) -> list[Any]:
            returned = func(*nest.fill(outline, iter(tensors)))
            if isinstance(returned, list | tuple) and not isinstance(Tout, list | tuple):
                returned = returned if len(returned) == 1 else [returned]
            items = _counted(returned, len(templates), "py_function")
            parts = [nest.flatten(x, True) if isinstance(x, Composite) else [x] for x in items]
            return [leaf for part in parts for leaf in part]

        specs = nest.flatten(templates, True)
        results = _call(flat, nest.flatten(inp, True), [spec.dtype for spec in specs])
        checked = [ensure_shape(x, s.shape) if s.shape else x for x, s in zip(results, specs)]
        return _as_declared(nest.fill(templates, iter(checked)), Tout)

    return _decorating(call, "py_function", func, inp, Tout)
