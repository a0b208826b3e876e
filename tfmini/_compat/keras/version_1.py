"""The one class of its own that tfmini 0.2 named in `.keras` files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from keras.src.optimizers.schedules.learning_rate_schedule import LearningRateSchedule
from keras.src.saving.object_registration import register_keras_serializable
from keras.src.saving.serialization_lib import deserialize_keras_object, serialize_keras_object

from tfmini._core.convert import as_tensor
from tfmini._core.tensor import Operand, Tensor


@register_keras_serializable("tfmini")
class FunctionOfTheStep(LearningRateSchedule):
    def __init__(self, function: Callable[[Tensor], Operand]) -> None:
        self.function = function

    def __call__(self, step: Operand) -> Operand:
        return self.function(as_tensor(step))

    def get_config(self) -> dict[str, object]:
        return {"function": serialize_keras_object(self.function)}

    @classmethod
    def from_config(cls, config: dict[str, object]) -> Self:
        return cls(deserialize_keras_object(config["function"]))
