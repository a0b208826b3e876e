"""TensorFlow 1's initializers: they have a dtype, and draw anew at every call."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DTypeLike
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand, Tensor

_TRUNCATED = 0.87962566103423978  # the standard deviation of a unit normal that is cut at 2


class Initializer:
    """Its arguments are its attributes."""

    _draw: Callable[..., Tensor]
    __signature__: inspect.Signature

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = type(self).__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        vars(self).update(bound.arguments, __signature__=None)

    def __call__(self, shape: Any, dtype: DTypeLike = None, partition_info: None = None) -> Tensor:
        given = self.get_config()
        given["dtype"] = tf.as_dtype(dtype or given["dtype"])
        sizes = shape if tf.is_tensor(shape) else tf.TensorShape(shape).as_list()
        return type(self)._draw(sizes, **given)

    def get_config(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in type(self).__signature__.parameters}
        return given | {"dtype": tf.as_dtype(given["dtype"]).name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Initializer:
        return cls(**config)


def _initializer(draw: Callable[..., Tensor]) -> Any:
    """The class whose arguments are those of `draw` after the shape."""
    signature = inspect.Signature(list(inspect.signature(draw).parameters.values())[1:])
    members = {"_draw": draw, "__doc__": draw.__doc__, "__signature__": signature}
    return type(draw.__name__, (Initializer,), members | {"__module__": __name__})


Sizes = Sequence[int]
Seed = int | None
_F32 = tf.float32


@_initializer
def zeros_initializer(shape: Sizes, dtype: tf.DType = _F32) -> Tensor:
    """Gives zeros."""
    return tf.zeros(shape, dtype)


@_initializer
def ones_initializer(shape: Sizes, dtype: tf.DType = _F32) -> Tensor:
    """Gives ones."""
    return tf.ones(shape, dtype)


@_initializer
def constant_initializer(
    shape: Sizes, value: Operand = 0, dtype: tf.DType = _F32, verify_shape: bool = False
) -> Tensor:
    """Gives some values, the last of which repeats."""
    return tf.compat.v1.constant(value, dtype, shape, verify_shape=verify_shape)


@_initializer
def random_normal_initializer(
    shape: Sizes, mean: float = 0.0, stddev: float = 1.0, seed: Seed = None, dtype: tf.DType = _F32
) -> Tensor:
    """Gives normal numbers."""
    return tf.random.normal(shape, mean, stddev, dtype, seed)


@_initializer
def truncated_normal_initializer(
    shape: Sizes, mean: float = 0.0, stddev: float = 1.0, seed: Seed = None, dtype: tf.DType = _F32
) -> Tensor:
    """Gives normal numbers within two standard deviations."""
    return tf.random.truncated_normal(shape, mean, stddev, dtype, seed)


@_initializer
def random_uniform_initializer(
    shape: Sizes,
    minval: float = 0.0,
    maxval: float | None = None,
    seed: Seed = None,
    dtype: tf.DType = _F32,
) -> Tensor:
    """Gives uniform numbers."""
    return tf.random.uniform(shape, minval, maxval, dtype, seed)


@_initializer
def variance_scaling_initializer(
    shape: Sizes,
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "truncated_normal",
    seed: Seed = None,
    dtype: tf.DType = _F32,
) -> Tensor:
    """Gives numbers of variance `scale` over the count of inputs, of outputs, or their mean."""
    inputs, outputs = (n * math.prod(shape[:-2]) for n in (list(shape or [1]) * 2)[-2:])
    fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
    kinds = "uniform", "normal", "truncated_normal", "untruncated_normal"
    if mode not in fans or distribution.lower() not in kinds or scale <= 0:
        raise ArgumentError(
            f"variance_scaling_initializer: `scale` ({scale}) must be positive, `mode` ({mode}) "
            f"one of {list(fans)}, and `distribution` ({distribution}) one of {kinds}."
        )
    spread = math.sqrt(scale / max(1, fans[mode]))
    if distribution.lower() == "uniform":
        return tf.random.uniform(shape, -spread * 3**0.5, spread * 3**0.5, dtype, seed)
    if distribution.lower() == "untruncated_normal":
        return tf.random.normal(shape, 0.0, spread, dtype, seed)
    return tf.random.truncated_normal(shape, 0.0, spread / _TRUNCATED, dtype, seed)


def _scaled(name: str, *fixed: object) -> Any:
    def draw(shape: Sizes, seed: Seed = None, dtype: tf.DType = _F32) -> Tensor:
        return variance_scaling_initializer._draw(shape, *fixed, seed, dtype)

    draw.__name__, draw.__doc__ = name, f"variance_scaling_initializer{fixed}."
    return _initializer(draw)


glorot_uniform_initializer = _scaled("glorot_uniform_initializer", 1, "fan_avg", "uniform")
glorot_normal_initializer = _scaled("glorot_normal_initializer", 1, "fan_avg", "normal")
he_uniform, he_normal, lecun_uniform, lecun_normal = (
    _scaled(f"{name}_{kind}", scale, "fan_in", kind)
    for name, scale in [("he", 2), ("lecun", 1)]
    for kind in ("uniform", "normal")
)


@_initializer
def orthogonal_initializer(
    shape: Sizes, gain: float = 1.0, seed: Seed = None, dtype: tf.DType = _F32
) -> Tensor:
    """Gives orthogonal columns, or rows if there are fewer of those."""
    if len(shape) < 2:
        raise ArgumentError(f"orthogonal_initializer: `shape` is {shape}, but needs two axes.")
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = tf.linalg.qr(tf.random.normal(sorted([rows, columns])[::-1], dtype=dtype, seed=seed))
    q *= tf.sign(tf.linalg.diag_part(r))
    return gain * tf.reshape(tf.transpose(q) if rows < columns else q, shape)


@_initializer
def identity(shape: Sizes, gain: float = 1.0, dtype: tf.DType = _F32) -> Tensor:
    """Gives a multiple of the identity matrix."""
    rows, columns = shape
    return gain * tf.eye(rows, columns, dtype=dtype)
