"""The few functions of tf.experimental.numpy that Keras and transformers call."""

from __future__ import annotations

from collections.abc import Sequence

import ml_dtypes

import tfmini as tf
from tfmini._core.convert import as_tensors
from tfmini._core.tensor import Operand, Tensor


def finfo(dtype: object) -> object:
    return ml_dtypes.finfo(tf.as_dtype(dtype).numpy)


def select(condlist: Sequence[Tensor], choicelist: Sequence[Tensor], default: object = 0) -> object:
    from keras.src.ops import where

    if not condlist or len(condlist) != len(choicelist):
        raise ValueError(
            f"select: there are {len(condlist)} conditions and {len(choicelist)} choices. Pass at "
            "least one condition, and a choice for each."
        )
    for condition, choice in reversed([*zip(condlist, choicelist)]):
        default = where(condition, choice, default)
    return default


def isclose(a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    a, b = as_tensors("isclose", a=a, b=b)
    return tf.abs(a - b) <= atol + rtol * tf.abs(b) if a.dtype.is_floating else tf.equal(a, b)


def tril(m: Operand, k: int = 0) -> Tensor:
    sizes = tf.shape(m)
    return tf.where(tf.range(sizes[-1]) <= tf.range(sizes[-2])[:, None] + k, m, tf.zeros_like(m))


def randint(low: int, high: int | None = None, size: Operand = ()) -> Tensor:
    low, high = (0, low) if high is None else (low, high)
    return tf.random.uniform([size] if isinstance(size, int) else size, low, high, tf.int64)
