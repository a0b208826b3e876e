"""Exporters of random draws. A key is Philox's counter, in two words, and then its key."""

from __future__ import annotations

from collections.abc import Callable

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.state import READ
from tfmini._core.tensor import Tensor
from tfmini._ops.random import state
from tfmini._ops.random.bits import RESERVED
from tfmini._saved_model.export.table import (
    Index,
    counting,
    export,
    exports,
    joined,
    one,
    raw,
    sizes,
    vector,
)

_PHILOX = 1


def seeds(key: Tensor) -> dict[str, int] | None:
    """The attributes of a stateful op, if `key` is the stream of one."""
    node = getattr(key._value, "node", None)
    if not (node and node.op is READ and (stream := node.attrs["variables"][0]).owner is None):
        return None
    if not stream.is_given and getattr(stream, "seed", state.last_seeding.seed) is None:
        return {"seed": 0, "seed2": 0}
    _, op_seed, seed = stream._start().numpy().tolist()
    return {"seed": seed, "seed2": op_seed}


def _key_and_counter(key: Tensor) -> list[Tensor]:
    if key.shape == [2]:  # a stateless op's seed
        return raw.StatelessRandomGetKeyCounter(key)
    words = tf.cast(key, tf.uint64)
    return [words[2:], words[:2]]


def _draw(stateful: str, stateless: str) -> Callable[..., Tensor]:
    def exporter(key: Tensor, *bounds: Tensor, shape: Index, **dtype: DType) -> Tensor:
        if (given := seeds(key)) and stateful:
            return getattr(raw, stateful)(vector(shape), *bounds, **given, **dtype)
        stream = _key_and_counter(key)
        return getattr(raw, stateless)(vector(shape), *stream, _PHILOX, *bounds, **dtype)

    return exporter


_whole_range = _draw("", "StatelessRandomUniformFullIntV2")


@exports("random.uniform")
def _uniform(key: Tensor, shape: Index, dtype: DType) -> Tensor:
    draw = _whole_range if dtype.is_integer else _draw("RandomUniform", "StatelessRandomUniformV2")
    return draw(key, shape=shape, dtype=dtype)


@exports("random.shuffle")
def _permutation(key: Tensor, shape: Index) -> Tensor:
    if given := seeds(key):
        return raw.RandomShuffle(counting(one(shape)), **given)
    return raw.StatelessShuffle(counting(one(shape)), *_key_and_counter(key), _PHILOX)


@exports("random.categorical")
def _categorical(key: Tensor, logits: Tensor, num_samples: Index, dtype: DType) -> Tensor:
    if given := seeds(key):
        return raw.Multinomial(logits, one(num_samples), **given)
    logits = tf.cast(logits, tf.float64)
    bounds = tf.cumsum(tf.exp(logits - tf.reduce_max(logits, 1, True)), 1)
    draws = _uniform(key, joined(sizes(logits)[:1], [one(num_samples)]), tf.float64)
    return tf.searchsorted(bounds, draws * bounds[:, -1:], "right")


def _sampler(op_type: str) -> Callable[..., Tensor]:
    def exporter(key: Tensor, *given: Tensor, shape: Index, dtype: DType, appended: bool) -> Tensor:
        full = joined(vector(shape), sizes(given[0])) if appended else vector(shape)
        seed = tf.reshape(_whole_range(key, shape=(2,), dtype=tf.int64), [2])
        wide = [tf.broadcast_to(tf.cast(each, tf.float64), full) for each in given]
        return getattr(raw, op_type)(full, seed, *wide, dtype=tf.float64)

    return exporter


def _skipped(key: Tensor, blocks: object) -> Tensor:
    return key + joined([blocks, 0, 0])


export(
    {
        "random": lambda seed: tf.ensure_shape(seed, [2]),
        "random.normal": _draw("RandomStandardNormal", "StatelessRandomNormalV2"),
        "random.truncated_normal": _draw("TruncatedNormal", "StatelessTruncatedNormalV2"),
        "random.integers": _draw("RandomUniformInt", "StatelessRandomUniformIntV2"),
        "random.gamma": _sampler("StatelessRandomGammaV2"),
        "random.poisson": _sampler("StatelessRandomPoisson"),
        "random.binomial": _sampler("StatelessRandomBinomial"),
        "random.advance": lambda key, drawn, blocks: _skipped(
            key, (tf.size(drawn) + 2) // 4 if blocks is None else tf.size(drawn, tf.int64) * blocks
        ),
        "Generator.skip": lambda key, delta: _skipped(key, one(delta) * RESERVED),
        "random.fold": lambda key, word: joined(
            key[:2], _whole_range(joined([word, 0, key[2]]), shape=(1,), dtype=tf.int64)
        ),
    }
)


@exports("index_shuffle")
def _index_shuffle(index: Tensor, last: Tensor, *words: Tensor) -> Tensor:
    shape = tf.shape(tf.cast(index, tf.int64) + tf.cast(last, tf.int64) + words[-1])
    index, last, *seed = (
        tf.reshape(tf.broadcast_to(x, shape), [-1]) for x in (index, last, *words)
    )
    return tf.reshape(raw.RandomIndexShuffle(index, tf.stack(seed, 1), last), shape)
