"""GradientTape, and ForwardAccumulator, which has its derivatives from the backward ones too."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Self

from tfmini._autodiff.backward import DIFFERENTIABLE, Recording, dense, summed
from tfmini._core import hooks, nest, rules
from tfmini._core.composite import Composite
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.spec import acts_as_variable
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.create import ones_like, zeros_like
from tfmini._ops.array.shapes import IDENTITY
from tfmini._ops.variables import Variable


class UnconnectedGradients(enum.Enum):
    """What the gradient is of a source that the target does not depend on."""

    NONE, ZERO = "none", "zero"


def wants_zeros(unconnected_gradients: object) -> bool:
    return UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO


def value_of(source: Any, method: str, tracked: Collection[Value] = ()) -> Value:
    if acts_as_variable(source) and not isinstance(source, Variable):
        source = source.value
    if isinstance(source, Variable):
        return source._cell
    if isinstance(source, Tensor):
        value: Any = source._value
        while getattr(value, "previous", None) in tracked:  # as it was before set_shape
            value = value.previous
        return value
    raise ArgumentError(
        f"{method}: {brief(source)} is neither a tensor nor a variable. Convert it "
        "with tf.constant first, and compute with the result."
    )


def _carries_gradient(part: Any) -> bool:
    return part is not None and part.dtype in DIFFERENTIABLE


def _parts(structure: object) -> list[Any]:
    """Its tensors, and of a composite's those that have gradients: values, and not indices."""
    found: list[Any] = []
    for leaf in nest.flatten(structure):
        whole = not isinstance(leaf, Composite) or converts_to_tensor(leaf)
        found += [leaf] if whole else filter(_carries_gradient, nest.flatten(leaf, True))
    return found


def _gradient_like(source: object, gradients: Iterator[object]) -> Any:
    """The next gradient, or for a composite the next few, in the places of its values."""
    if not isinstance(source, Composite) or converts_to_tensor(source):
        return next(gradients)
    parts = nest.flatten(source, True)
    found = {i: next(gradients) for i, part in enumerate(parts) if _carries_gradient(part)}
    if all(gradient is None for gradient in found.values()):
        return None
    for i, gradient in found.items():
        parts[i] = dense([] if gradient is None else [gradient], parts[i])
    return nest.fill(source, iter(parts))


def seed_for(target: Tensor, given: object) -> Tensor:
    """The gradient that a backward pass starts from: the one given, or else ones."""
    if given is None:
        return ones_like(target)
    seed = as_tensor(given, target.dtype, op="gradient", argument="output_gradients")
    if seed.shape.rank != 0:
        what = "gradient: `output_gradients` and `target`"
        rules.merge(seed._value.shape, target._value.shape, what)
    return broadcast_like(seed, target)


class _Recorder:
    """Records the ops of a `with` block."""

    _recording: Any
    _outer: tuple[Recording, ...] = ()  # what records around the block

    def __enter__(self) -> Self:
        if self._recording in context.tapes:
            raise ValueError(f"This {type(self).__name__} is recording already. Nest a second one.")
        self._outer = context.tapes
        context.tapes += (self._recording,)
        return self

    def __exit__(self, *_: object) -> None:
        context.tapes = tuple(tape for tape in context.tapes if tape is not self._recording)


class GradientTape(_Recorder):
    """Records the ops of a `with` block on trainable variables and watched tensors.

    >>> x = tf.Variable(3.0)
    >>> with tf.GradientTape() as tape:
    ...     y = x * x
    >>> float(tape.gradient(y, x))
    6.0
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watch_variables = persistent, watch_accessed_variables
        self._recording: Recording | None = None
        self._variables: tuple[Variable, ...] = ()

    def __enter__(self) -> Self:
        self._recording = self._recording or Recording(self._watch_variables)
        return super().__enter__()

    def _open(self, method: str) -> Recording:
        if self._recording is None:
            raise RuntimeError(
                f"GradientTape.{method}: this tape has not been entered, or has given its one "
                "gradient already. For several, make it with persistent=True."
            )
        return self._recording

    def watch(self, tensor: object) -> None:
        """Record the ops on these tensors or variables too."""
        for leaf in nest.flatten(tensor, expand_composites=True):
            self._open("watch").watch(value_of(leaf, "GradientTape.watch"))

    def watched_variables(self) -> tuple[Variable, ...]:
        """The watched variables, in the order of their making."""
        if self._recording is not None:
            found = [v for v in self._recording.variables.values() if v is not None]
            self._variables = tuple(sorted(found, key=lambda variable: variable._serial))
        return self._variables

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leave the ops of a block off this tape."""
        if self._open("stop_recording") not in context.tapes:
            raise ValueError("GradientTape.stop_recording: the tape is not recording.")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forget all that was recorded and watched, and record on."""
        self.__exit__()
        self._recording = None
        self.__enter__()

    def _spend(self) -> None:
        """Unless it is persistent, a tape stops recording and serves no further question."""
        if not self._persistent:
            self.__exit__()
            self.watched_variables()
            self._recording = None

    def gradient(
        self,
        target: object,
        sources: object,
        output_gradients: object = None,
        unconnected_gradients: object = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, nested as they are."""
        recording, zeros = self._open("gradient"), wants_zeros(unconnected_gradients)
        leaves = _parts(sources)
        values = [value_of(leaf, "GradientTape.gradient", recording.tracked) for leaf in leaves]
        if target is None:
            raise ArgumentError("GradientTape.gradient: `target` is None. Return the loss.")
        with setting(tapes=(recording,)):  # a target may be a variable, which must be read
            targets = [as_tensor(t, op="gradient", argument="target") for t in _parts(target)]
        given = [None] * len(targets) if output_gradients is None else _parts(output_gradients)
        if len(targets) == 1 and not nest.is_nested(target) and len(given) != 1:
            given = [output_gradients]
        if len(given) != len(targets):
            raise ArgumentError(
                f"GradientTape.gradient: there are {len(targets)} targets, but {len(given)} "
                "`output_gradients`. Give one for each, or None."
            )
        self._spend()
        for each in targets:  # a target depends on itself, watched or not
            if each._value in values:
                recording.watch(each._value)
        pairs = [(t, g) for t, g in zip(targets, given) if t._value in recording.tracked]
        terms = recording.backward([(t._value, seed_for(t, g)) for t, g in pairs], values)
        found = iter([summed(each, leaf, zeros) for each, leaf in zip(terms, leaves)])
        return nest.map_structure(lambda source: _gradient_like(source, found), sources)

    def jacobian(
        self,
        target: object,
        sources: object,
        unconnected_gradients: object = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The gradient of each element of `target`, in the shape `target.shape + source.shape`.

        It is one compiled loop, whatever the last two arguments say.
        """
        leaves = nest.flatten(sources)
        found = self._jacobians("jacobian", target, leaves, unconnected_gradients)
        return nest.fill(sources, iter(found), expand=False)

    def batch_jacobian(
        self,
        target: object,
        source: object,
        unconnected_gradients: object = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of `target` for the same row of `source`."""
        return self._jacobians("batch_jacobian", target, [source], unconnected_gradients)[0]

    def _jacobians(
        self, method: str, target: object, leaves: list[Any], unconnected: object
    ) -> list[Any]:
        recording, zeros = self._open(method), wants_zeros(unconnected)
        values = [value_of(leaf, f"GradientTape.{method}", recording.tracked) for leaf in leaves]
        with setting(tapes=(recording,)):
            target = as_tensor(target, op=method, argument="target")
        self._spend()
        return hooks.jacobians(recording, target, leaves, values, zeros, method != "jacobian")


class ForwardAccumulator(_Recorder):
    """Gives Jacobian-vector products for what a `with` block computes from `primals`.

    A gradient is linear in its upstream, and its derivative by that is the product. So this keeps
    the block's values, as a tape does, where TensorFlow's keeps none.

    >>> x = tf.constant([1.0, 2.0])
    >>> with tf.autodiff.ForwardAccumulator(x, tf.constant([1.0, 0.0])) as accumulator:
    ...     y = x * x
    >>> accumulator.jvp(y).numpy().tolist()
    [2.0, 0.0]
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        op, self._recording = "ForwardAccumulator", Recording()
        if found := nest.mismatch(primals, tangents, False, True):
            raise ArgumentError(f"{op}: `primals` and `tangents` must be nested alike: {found}.")
        self._primals = nest.flatten(primals, True)
        self._sources = [value_of(primal, op) for primal in self._primals]
        if len(set(self._sources)) < len(self._sources):
            raise ArgumentError(f"{op}: `primals` holds one tensor twice. Add up its tangents.")
        self._tangents = [
            as_tensor(tangent, source.dtype, op=op, argument="tangents")
            for tangent, source in zip(nest.flatten(tangents, True), self._sources)
        ]
        for source, tangent in zip(self._sources, self._tangents):
            shape = tangent._value.shape or source.shape
            rules.merge(source.shape, shape, f"{op}: a primal and its tangent")
            self._recording.watch(source)

    def jvp(
        self, primals: object, unconnected_gradients: object = UnconnectedGradients.NONE
    ) -> Any:
        """The derivative of each of `primals` along the tangents, nested as they are."""
        zeros = wants_zeros(unconnected_gradients)
        # What recorded around the block sees these ops, as if they had run inside it.
        tapes = dict.fromkeys([*self._outer, *context.tapes])
        tapes.pop(self._recording, None)
        with setting(tapes=tuple(tapes)):
            return nest.map_structure(lambda y: self._product(y, zeros), primals)

    def _product(self, y: Any, zeros: bool) -> Tensor | None:
        linear, upstream = Recording(), IDENTITY(zeros_like(y))
        linear.watch(upstream._value)
        with setting(tapes=(*context.tapes, linear)):
            target = value_of(y, "ForwardAccumulator.jvp")
            terms = self._recording.backward([(target, upstream)], self._sources)
            found = zip(terms, self._primals, self._tangents)
            pairs = [(dense(each, x), tangent) for each, x, tangent in found if each]
        seeds = [(gradient._value, broadcast_like(t, gradient)) for gradient, t in pairs]
        (product,) = linear.backward(seeds, [upstream._value])
        return dense(product, upstream) if product or zeros else None
