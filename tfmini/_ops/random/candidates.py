"""Drawing some classes of very many, for losses that cannot afford to score them all."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INDEX, float32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import fault_in
from tfmini._ops.families import named
from tfmini._ops.random import philox
from tfmini._ops.random.state import reserve

_RESERVED = 512  # blocks of the stream for each class drawn, as in TensorFlow


class LogUniformCandidateSampler(NamedTuple):
    """What log_uniform_candidate_sampler returns."""

    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


def _rule(
    key: Value, classes: Value, *, num_true: int, count: int, unique: bool, limit: int, zipf: bool
) -> list[Value]:
    rows, columns = rules.with_rank(classes.shape, 2, "true_classes")
    rules.merge_size(columns, num_true, "the columns of `true_classes` and `num_true`")
    if min(num_true, count, limit) < 1 or (unique and count > limit):
        raise ShapeError(
            f"`num_true` is {num_true}, `num_sampled` {count} and `range_max` {limit}, but all "
            "must be positive, and there cannot be more unique samples than classes."
        )
    return [Value(int64, (count,)), Value(float32, (rows, num_true)), Value(float32, (count,))]


def _kernel(
    xp: Namespace, *arrays: Array, count: int, unique: bool, limit: int, zipf: bool, **_: int
) -> list[Array]:
    key, classes = arrays
    words, span, tries = philox.each_word(key), math.log1p(limit), 0
    drawn: dict[int, int] = {}
    while len(drawn) < count:
        if zipf:
            fraction = (next(words) % 2**20 << 32 | next(words)) / 2**52
            label = (int(math.exp(fraction * span)) - 1) % limit
        else:
            label = (next(words) | next(words) << 32) % limit
        drawn[label if unique else tries], tries = label, tries + 1
    sampled = np.array(list(drawn.values()))

    def expected(labels: Array) -> Array:
        chance = np.log1p(1 / (labels + 1)) / span if zipf else np.full(labels.shape, 1 / limit)
        return chance * count if tries == count else -np.expm1(tries * np.log1p(-chance))

    return [sampled, expected(classes), expected(sampled)]


def _find_bad_class(xp: Namespace, key: Value, classes: Array, *, limit: int, **_: object) -> Fault:
    why = f"a class must be in [0, {limit})."
    return fault_in((classes < 0) | (classes >= limit), "true_classes", classes, why)


_SAMPLE = Op(
    "candidate_sampler",
    {"seed": INDEX, "true_classes": INDEX},
    _rule,
    _kernel,
    check=Check((1,), _find_bad_class),
    runs_on="host",
    costly=True,
)


def _sampler(op: str, zipf: bool, *doc: Any) -> Callable[..., LogUniformCandidateSampler]:
    @dispatchable
    @named(op, *doc)
    def sampler(
        true_classes: Operand,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> LogUniformCandidateSampler:
        count = static_int(num_sampled, op, "num_sampled")
        limit = static_int(range_max, op, "range_max")
        key = reserve(op, seed, int64, _RESERVED * max(count, 0))
        attrs = {"num_true": static_int(num_true, op, "num_true"), "unique": bool(unique)}
        found = _SAMPLE(key, true_classes, zipf=zipf, count=count, limit=limit, **attrs)
        return LogUniformCandidateSampler(*found)

    return sampler


log_uniform_candidate_sampler = _sampler(
    "log_uniform_candidate_sampler",
    True,
    "Classes by Zipf's law, and how often the true and the drawn ones are expected in such a draw.",
    "tf.sort(tf.random.log_uniform_candidate_sampler([[0]], 1, 3, True, 3)[0])",
    [0, 1, 2],
)
uniform_candidate_sampler = _sampler(
    "uniform_candidate_sampler",
    False,
    "As log_uniform_candidate_sampler, but all classes are as likely.",
)
