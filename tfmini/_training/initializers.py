"""Initializers: objects that give a variable's first value when called with a shape."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Self

from tfmini._core import dtypes
from tfmini._core.dtypes import DType, DTypeLike, DTypeSet, float32
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._ops.arguments import checked_dtype
from tfmini._ops.array.create import constant, ones, zeros
from tfmini._ops.random import distributions as random


@dataclass(eq=False, repr=False)
class _Initializer:
    def _dtype(self, dtype: DTypeLike, family: DTypeSet, kwargs: dict[str, Any]) -> DType:
        self._refuse(kwargs)
        return checked_dtype(type(self).__name__, dtype, family)

    def _refuse(self, kwargs: dict[str, Any]) -> None:
        if kwargs:
            raise ArgumentError(
                f"{type(self).__name__}: there is no argument `{next(iter(kwargs))}`, and tfmini "
                "has no partitioned variables. Pass `shape` and `dtype` alone."
            )

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{name: value for name, value in config.items() if name != "dtype"})


class zeros_initializer(_Initializer):
    """Gives zeros.

    >>> tf.zeros_initializer()([2]).numpy().tolist()
    [0.0, 0.0]
    """

    def __call__(self, shape: Any, dtype: Any = float32, **kwargs: Any) -> Tensor:
        return zeros(shape, self._dtype(dtype, dtypes.NUMBER | dtypes.BOOL, kwargs))


class ones_initializer(_Initializer):
    """Gives ones.

    >>> tf.ones_initializer()([2], tf.int32).numpy().tolist()
    [1, 1]
    """

    def __call__(self, shape: Any, dtype: Any = float32, **kwargs: Any) -> Tensor:
        return ones(shape, self._dtype(dtype, dtypes.NUMBER | dtypes.BOOL, kwargs))


@dataclass(eq=False, repr=False, init=False)
class constant_initializer(_Initializer):
    """Gives one value throughout, or as many values as the shape holds.

    >>> tf.constant_initializer([1, 2, 3, 4])([2, 2], tf.float32).numpy().tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """

    value: Operand

    def __init__(self, value: Operand = 0, support_partition: bool = False) -> None:
        if value is None or converts_to_tensor(value):
            raise must_be("constant_initializer", "value", value, "a number, list or NumPy array")
        self.value, self.support_partition = value, support_partition

    def __call__(self, shape: object, dtype: DTypeLike = None, **kwargs: object) -> Tensor:
        self._refuse(kwargs)
        return constant(self.value, dtype, shape)


@dataclass(eq=False, repr=False)
class random_normal_initializer(_Initializer):
    """Gives normally distributed numbers; with a seed, the same ones at every call.

    >>> tf.random_normal_initializer(stddev=0.1)([2, 3]).shape
    TensorShape([2, 3])
    """

    mean: Operand = 0.0
    stddev: Operand = 0.05
    seed: int | None = None

    def __call__(self, shape: Any, dtype: Any = float32, **kwargs: Any) -> Tensor:
        dtype = self._dtype(dtype, dtypes.FLOAT, kwargs)
        if self.seed is None:
            return random.normal(shape, self.mean, self.stddev, dtype)
        return random.stateless_normal(shape, [self.seed, 0], self.mean, self.stddev, dtype)


@dataclass(eq=False, repr=False)
class random_uniform_initializer(_Initializer):
    """Gives numbers from `minval` up to `maxval`; with a seed, the same ones at every call.

    >>> tf.random_uniform_initializer(3, 4)([2], tf.int32).numpy().tolist()
    [3, 3]
    """

    minval: Operand = -0.05
    maxval: Operand = 0.05
    seed: int | None = None

    def __call__(self, shape: Any, dtype: Any = float32, **kwargs: Any) -> Tensor:
        dtype = self._dtype(dtype, dtypes.REAL, kwargs)
        if self.seed is None:
            return random.uniform(shape, self.minval, self.maxval, dtype)
        return random.stateless_uniform(shape, [self.seed, 0], self.minval, self.maxval, dtype)
