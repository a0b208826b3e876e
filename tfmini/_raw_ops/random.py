"""Op types that draw random numbers. They give TensorFlow's, as tfmini's functions do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Tensor
from tfmini._ops.random import bits, counts, distributions, state
from tfmini._ops.random.bounded import INDEX_SHUFFLE
from tfmini._raw_ops.table import raw_op, raw_ops, static

_THREEFRY, _SCRAMBLER = 2, 0x02461E293EC8F720


def _key(key: Tensor, counter: Tensor, alg: Tensor) -> Tensor:
    if static(alg, "`alg`") == _THREEFRY:
        raise UnimplementedError("tfmini has no ThreeFry generator. Use Philox.")
    return tf.reshape(tf.cast(tf.concat([counter[:2], key], 0), tf.int64), [3])


def _stateless(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda shape, key, counter, alg, dtype: op(
        _key(key, counter, alg), shape=shape, dtype=dtype
    )


def op_seed(seed: int, seed2: int) -> int | None:
    """The op's own seed. TensorFlow also saves the global one, which set_seed now gives."""
    return seed2 if seed or seed2 else None


def _stateful(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        shape: Tensor, *bounds: Tensor, seed: int, seed2: int, dtype: Any = None
    ) -> Tensor:
        attrs = {} if bounds else {"dtype": dtype}
        sample = lambda key: op(key, *bounds, shape=shape, **attrs)  # noqa: E731
        return state.draw_from_stream("random", op_seed(seed, seed2), dtype, sample)

    return function


@raw_op("StatelessRandomGetKeyCounter")
def _key_and_counter(seed: Tensor) -> tuple[Tensor, Tensor]:
    """One block of Philox, with the seed for its counter, scrambles the seed."""
    start = tf.concat([tf.cast(seed, tf.int64), [_SCRAMBLER]], 0)
    mixed = bits.UNIFORM(tf.reshape(start, [3]), shape=(2,), dtype=tf.int64)
    return mixed[:1], mixed * [0, 1]


@raw_op("RngReadAndSkip")
def _read_and_skip(variable: Any, alg: Tensor, delta: Tensor) -> Tensor:
    before = variable.read_value()
    variable.assign(bits.SKIP(before, delta))
    return before


@raw_op("StatelessRandomGammaV3")
def _gamma(
    shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, alpha: Tensor, dtype: DType
) -> Tensor:
    return tf.random.stateless_gamma(shape, _key(key, counter, alg)[1:], alpha, dtype=dtype)


raw_ops(
    {
        "RandomUniform": _stateful(bits.UNIFORM),
        "RandomUniformInt": _stateful(bits.INTEGERS),
        "RandomStandardNormal": _stateful(bits.NORMAL),
        "TruncatedNormal": _stateful(bits.TRUNCATED_NORMAL),
        "RandomShuffle": lambda x, seed, seed2: distributions.shuffle(x, op_seed(seed, seed2)),
        "Multinomial": lambda logits, count, seed, seed2: tf.random.categorical(
            logits, count, seed=op_seed(seed, seed2)
        ),
        "RandomGamma": lambda shape, alpha, seed, seed2: tf.random.gamma(
            shape, alpha, None, alpha.dtype, op_seed(seed, seed2)
        ),
        "RandomGammaGrad": counts.gamma_slope,
        "IgammaGradA": lambda a, x: counts.IGAMMA_BY_A(a, x),
        "RandomPoissonV2": lambda shape, rate, seed, seed2, dtype: tf.random.poisson(
            shape, rate, dtype, op_seed(seed, seed2)
        ),
        "StatelessRandomGetAlg": lambda: 1,
        "StatelessRandomUniformV2 StatelessRandomUniformFullIntV2": _stateless(bits.UNIFORM),
        "StatelessRandomNormalV2": _stateless(bits.NORMAL),
        "StatelessTruncatedNormalV2": _stateless(bits.TRUNCATED_NORMAL),
        "StatelessRandomUniformIntV2": lambda shape, key, counter, alg, low, high: bits.INTEGERS(
            _key(key, counter, alg), low, high, shape=shape
        ),
        "StatelessShuffle": lambda x, *key: (
            x
            if x.shape.rank == 0
            else tf.gather(x, bits.PERMUTATION(_key(*key), shape=tf.shape(x)[0]))
        ),
        "StatelessParameterizedTruncatedNormal": "random.stateless_parameterized_truncated_normal",
        "StatelessMultinomial": "random.stateless_categorical",
        "StatelessRandomUniform": "random.stateless_uniform",
        "StatelessRandomNormal": "random.stateless_normal",
        "StatelessRandomGammaV2": "random.stateless_gamma",
        "StatelessRandomPoisson": "random.stateless_poisson",
        "StatelessRandomBinomial": "random.stateless_binomial dtype=output_dtype",
    }
)


@raw_op("RandomIndexShuffle")
def _index_shuffle(index: Tensor, seed: Tensor, max_index: Tensor) -> Tensor:
    return INDEX_SHUFFLE(index, max_index, *tf.unstack(tf.cast(seed, tf.int64), 3, -1))
