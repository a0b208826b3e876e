"""Exporters of the optimizers' updates, whose kernels are run on tensors in the place of arrays."""

from __future__ import annotations

import types
from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._saving.export.table import exports
from tfmini._training import updates

_XP = types.SimpleNamespace(sqrt=tf.sqrt, maximum=tf.maximum, where=tf.where)


class _Step(updates._Step):
    def cast(self, scalar: Any) -> Any:
        return tf.cast(scalar, self.x.dtype)


def _update(name: str, formula: Any, settings: int) -> None:
    @exports(name)
    def exporter(*operands: Tensor, decays: bool, squared: bool, **options: Any) -> list[Tensor]:
        dtype = operands[0].dtype if operands[0].dtype.size > 2 else tf.float32
        x, gradient, square, rate, decay, done = (tf.cast(each, dtype) for each in operands[:6])
        x = x - x * decay * rate if decays else x
        step = _Step(_XP, x, gradient, square if squared else gradient * gradient, rate, done + 1)
        slots = [tf.cast(slot, dtype) for slot in operands[6 + settings :]]
        return formula(step, *operands[6 : 6 + settings], *slots, **options)


_update("SGD", updates._sgd, 1)
_update("Adam", updates._adam, 3)
_update("RMSprop", updates._rmsprop, 3)
