"""TensorFlow's op types as functions, which take keywords alone.

>>> tf.raw_ops.ReverseV2(tensor=[1, 2, 3], axis=[0]).numpy().tolist()
[3, 2, 1]
"""

import typing as _typing

from tfmini._absent import advice as _advice
from tfmini._raw_ops import table as _table


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    if name not in _table.entries():
        raise AttributeError(f"tfmini has no tf.raw_ops.{name}. {_advice('tf.raw_ops.*')}")
    return _table.public(name)


def __dir__() -> list[str]:
    return sorted(_table.entries())
