"""Generator: random numbers whose state is a variable."""

from __future__ import annotations

import secrets
from typing import Any, Self

import numpy as np

from tfmini._core.context import init_scope
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, DTypeLike, float32, int32, int64, uint64
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import as_index, static_int
from tfmini._core.state import LOCK
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.trackable import Trackable
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.join import concat, stack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.random.bits import SKIP
from tfmini._ops.random.counts import BINOMIAL, sample
from tfmini._ops.random.distributions import (
    Algorithm,
    check_algorithm,
    sample_normal,
    sample_uniform,
)
from tfmini._ops.random.state import Sample, draw
from tfmini._ops.variables import Variable

_WORDS = 3  # as TensorFlow lays out Philox's state: a counter's low and high halves, then a key


def _words(value: object, argument: str) -> Tensor:
    """Integers as a vector of int64, to which large unsigned ones wrap."""
    if not converts_to_tensor(value):
        items = np.array(value, object).ravel().tolist()
        if not any(map(converts_to_tensor, items)):
            words = [word % 2**64 for word in as_index(items, "Generator", argument)]
            value = np.array(words, np.uint64)
    tensor = as_tensor(value, op="Generator", argument=argument)
    if not tensor.dtype.is_integer:
        raise ArgumentError(f"Generator: `{argument}` is {brief(value)}, but must hold integers.")
    return reshape(cast(tensor, int64), [-1])


def _as_state(state: object) -> Tensor:
    words = _words(state, "state")
    if not words.shape.is_compatible_with([_WORDS]):
        raise ShapeError(
            f"Generator: the state is {brief(state)}, but must hold two integers of counter and "
            "one of key. Generator.from_seed takes a single integer."
        )
    return reshape(words, [_WORDS])


def _seeded(seed: object) -> Tensor:
    if isinstance(seed, int):
        return _words([seed >> (64 * position) for position in range(_WORDS)], "seed")
    words = _words(seed, "seed")[:_WORDS]
    return concat([np.zeros(_WORDS, np.int64), words], 0)[-_WORDS:]


def _keyed(key: object, counter: object) -> Tensor:
    counter, key = _words(counter, "counter"), _words(key, "key")
    if not (counter.shape.is_compatible_with([2]) and key.shape.is_compatible_with([1])):
        raise ShapeError(
            f"Generator: `key` has shape {key.shape} and `counter` {counter.shape}, but they must "
            "hold one integer and two."
        )
    return concat([counter, key], 0)


class Generator(Trackable):
    """Random numbers from a state of their own: a variable, which set_seed leaves alone.

    >>> a, b = tf.random.Generator.from_seed(1), tf.random.Generator.from_seed(1)
    >>> bool(a.normal([]) == b.normal([])), bool(a.normal([]) == a.normal([]))
    (True, False)
    """

    def __init__(
        self, copy_from: Generator | None = None, state: Any = None, alg: Any = None
    ) -> None:
        check_algorithm("Generator", alg)
        if (copy_from is None) == (state is None):
            raise ArgumentError(
                "Generator: give either `copy_from` or `state`, or use Generator.from_seed."
            )
        if isinstance(state, Variable) and state.dtype is int64 and state.shape == [_WORDS]:
            self._state_var = state
        else:
            words = _as_state(state if copy_from is None else copy_from.state)
            self._state_var = Variable(words, trainable=False, name="StateVar")
        self._state_var._is_random_state = True  # type: ignore[attr-defined]

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        return {"_state_var": self._state_var}

    @classmethod
    def from_state(cls, state: object, alg: object) -> Self:
        """A generator that goes on from another's `state`."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: object, alg: object = None) -> Self:
        """A generator that an integer, or a vector of them, decides."""
        return cls(state=_seeded(seed), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: object = None) -> Self:
        """A generator that the operating system seeds."""
        return cls.from_seed(secrets.randbits(64 * _WORDS), alg)

    @classmethod
    def from_key_counter(cls, key: object, counter: object, alg: object) -> Self:
        """A generator from a scalar key and a counter of two integers."""
        return cls(state=_keyed(key, counter), alg=alg)

    @property
    def state(self) -> Variable:
        return self._state_var

    @property
    def algorithm(self) -> int:
        return Algorithm.PHILOX.value

    @property
    def key(self) -> Tensor:
        return self.state.read_value()[-1]

    def reset(self, state: object) -> None:
        """Go on from `state`."""
        self.state._cell.assign(_as_state(state))

    def reset_from_seed(self, seed: object) -> None:
        """Start over, as `from_seed` does."""
        self.reset(_seeded(seed))

    def reset_from_key_counter(self, key: object, counter: object) -> None:
        """Start over, as `from_key_counter` does."""
        self.reset(_keyed(key, counter))

    def skip(self, delta: Operand) -> Tensor:
        """Advance as a draw of `delta` numbers would, and return the state before."""
        with LOCK:
            before = self.state._cell.read()
            self.state._cell.assign(SKIP(before, delta))
        return before

    def _draw(self, dtype: DType, sample: Sample) -> Tensor:
        return draw(self.state._cell, sample)

    def uniform(
        self,
        shape: Operand,
        minval: Operand | None = 0,
        maxval: Operand | None = None,
        dtype: DTypeLike = float32,
        name: str | None = None,
    ) -> Tensor:
        """As tf.random.uniform. With both bounds None, any integer of `dtype`."""
        return sample_uniform("Generator.uniform", self._draw, shape, minval, maxval, dtype)

    def uniform_full_int(
        self, shape: Operand, dtype: DTypeLike = uint64, name: str | None = None
    ) -> Tensor:
        """Any integers of `dtype`."""
        return sample_uniform("Generator.uniform_full_int", self._draw, shape, None, None, dtype)

    def normal(
        self,
        shape: Operand,
        mean: Operand = 0.0,
        stddev: Operand = 1.0,
        dtype: DTypeLike = float32,
        name: str | None = None,
    ) -> Tensor:
        """As tf.random.normal."""
        return sample_normal("Generator.normal", self._draw, shape, mean, stddev, dtype)

    def truncated_normal(
        self,
        shape: Operand,
        mean: Operand = 0.0,
        stddev: Operand = 1.0,
        dtype: DTypeLike = float32,
        name: str | None = None,
    ) -> Tensor:
        """As tf.random.truncated_normal."""
        return sample_normal("Generator.truncated_normal", self._draw, shape, mean, stddev, dtype)

    def binomial(
        self,
        shape: Operand,
        counts: Operand,
        probs: Operand,
        dtype: DTypeLike = int32,
        name: str | None = None,
    ) -> Tensor:
        """As tf.random.stateless_binomial."""
        return sample(BINOMIAL, "Generator.binomial", self._draw, shape, dtype, counts, probs)

    def make_seeds(self, count: Operand = 1) -> Tensor:
        """Seeds for the stateless functions, as the columns of a [2, count] matrix."""
        keys = self.uniform_full_int([count], int64)
        return stack([keys, zeros_like(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of this one and of each other."""
        keys = self.uniform_full_int([static_int(count, "Generator.split", "count")], int64)
        return [Generator.from_key_counter(key, [0, 0], None) for key in keys]


_global: Generator | None = None


def create_rng_state(seed: Operand, alg: object) -> Tensor:
    """The state that Generator.from_seed starts from.

    >>> tf.random.create_rng_state([1, 2], "philox").numpy().tolist()
    [0, 1, 2]
    """
    check_algorithm("random.create_rng_state", alg)
    return ensure_shape(_seeded(seed), [_WORDS])


def get_global_generator() -> Generator:
    """The generator that a whole program may share. It starts from an unpredictable state.

    >>> tf.random.get_global_generator() is tf.random.get_global_generator()
    True
    """
    global _global
    with LOCK, init_scope():
        if _global is None:
            _global = Generator.from_non_deterministic_state()
        return _global


def set_global_generator(generator: Generator) -> None:
    """Replace the global generator. Functions that are traced already keep the old one.

    >>> tf.random.set_global_generator(tf.random.Generator.from_seed(7))
    >>> tf.random.get_global_generator().state.numpy().tolist()
    [7, 0, 0]
    """
    global _global
    _global = generator
