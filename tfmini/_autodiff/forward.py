"""Forward-mode derivatives, from the backward ones."""

from __future__ import annotations

from typing import Any, Self

from tfmini._autodiff.backward import Recording, dense
from tfmini._autodiff.tape import UnconnectedGradients, value_of, wants_zeros
from tfmini._core import nest, rules
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Tensor
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.shapes import IDENTITY


class ForwardAccumulator:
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
        self._outer: tuple[Recording, ...] = ()

    def __enter__(self) -> Self:
        if self._recording in context.tapes:
            raise ValueError("This ForwardAccumulator is recording already. Nest a second one.")
        self._outer = context.tapes
        context.tapes += (self._recording,)
        return self

    def __exit__(self, *_: object) -> None:
        context.tapes = tuple(tape for tape in context.tapes if tape is not self._recording)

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
