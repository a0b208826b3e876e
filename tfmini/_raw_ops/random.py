"""Op types that draw random numbers. They give TensorFlow's, as tfmini's functions do."""

from __future__ import annotations

from functools import partial
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.errors import UnimplementedError
from tfmini._core.op import Op
from tfmini._core.tensor import Tensor
from tfmini._ops.random import bits, counts, state
from tfmini._ops.random.bounded import INDEX_SHUFFLE
from tfmini._raw_ops.table import by_name, raw_op, raw_ops, static

_THREEFRY, _SCRAMBLER = 2, 0x02461E293EC8F720


def _key(key: Tensor, counter: Tensor, alg: Tensor) -> Tensor:
    if static(alg, "`alg`") == _THREEFRY:
        raise UnimplementedError("tfmini has no ThreeFry generator. Use Philox.")
    return tf.reshape(tf.cast(tf.concat([counter[:2], key], 0), tf.int64), [3])


def _stateless(op: Op, shape: Tensor, *rest: Tensor, **attrs: DType) -> Tensor:
    """After the three inputs of the key there may be bounds, which then give the dtype."""
    return op(_key(*rest[:3]), *rest[3:], shape=shape, **({} if rest[3:] else attrs))


def _stateful(op: Op, shape: Tensor, *bounds: Tensor, seed: int | None, **attrs: Any) -> Tensor:
    dtype = bounds[0].dtype if bounds else attrs["dtype"]
    return state.draw_from_stream(
        "random", seed, dtype, lambda key: op(key, *bounds, shape=shape, **attrs)
    )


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
def _gamma(shape: Tensor, *rest: Tensor, dtype: DType) -> Tensor:
    return tf.random.stateless_gamma(shape, _key(*rest[:3])[1:], rest[3], dtype=dtype)


@raw_op("StatelessShuffle")
def _shuffled(x: Tensor, *key: Tensor) -> Tensor:
    if x.shape.rank == 0:
        return x
    return tf.gather(x, bits.PERMUTATION(_key(*key), shape=tf.shape(x)[0]))


@raw_op("RandomIndexShuffle")
def _index_shuffle(index: Tensor, seed: Tensor, max_index: Tensor) -> Tensor:
    return INDEX_SHUFFLE(index, max_index, *tf.unstack(tf.cast(seed, tf.int64), 3, -1))


by_name("random", "UniformCandidateSampler LogUniformCandidateSampler")
by_name("random", "StatelessParameterizedTruncatedNormal")
raw_ops(
    {
        "RandomUniform": partial(_stateful, bits.UNIFORM),
        "RandomUniformInt": partial(_stateful, bits.INTEGERS),
        "RandomStandardNormal": partial(_stateful, bits.NORMAL),
        "TruncatedNormal": partial(_stateful, bits.TRUNCATED_NORMAL),
        "RandomShuffle": "random.shuffle",
        "Multinomial": "random.categorical",
        "RandomGamma": "random.gamma T=dtype",
        "RandomGammaGrad": counts.gamma_slope,
        "IgammaGradA": lambda a, x: counts.IGAMMA_BY_A(a, x),
        "RandomPoissonV2": "random.poisson",
        "StatelessRandomGetAlg": lambda: 1,
        "StatelessRandomUniformV2": partial(_stateless, bits.UNIFORM),
        "StatelessRandomUniformFullIntV2": partial(_stateless, bits.UNIFORM),
        "StatelessRandomUniformIntV2": partial(_stateless, bits.INTEGERS),
        "StatelessRandomNormalV2": partial(_stateless, bits.NORMAL),
        "StatelessTruncatedNormalV2": partial(_stateless, bits.TRUNCATED_NORMAL),
        "StatelessMultinomial": "random.stateless_categorical",
        "StatelessRandomUniform": "random.stateless_uniform",
        "StatelessRandomNormal": "random.stateless_normal",
        "StatelessRandomGammaV2": "random.stateless_gamma",
        "StatelessRandomPoisson": "random.stateless_poisson",
        "StatelessRandomBinomial": "random.stateless_binomial dtype=output_dtype",
    }
)
