"""SGD, Adam, AdamW and RMSprop: their arguments and their slots."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tfmini._core.errors import ArgumentError
from tfmini._core.op import Op
from tfmini._core.tensor import Operand, converts_to_tensor
from tfmini._ops.variables import Variable
from tfmini._training.optimizer import Optimizer
from tfmini._training.updates import ADAM_UPDATE, RMSPROP_UPDATE, SGD_UPDATE


def _momentum_slot(momentum: Operand) -> tuple[str, ...]:
    return ("momentum",) if converts_to_tensor(momentum) or momentum else ()


class SGD(Optimizer):
    """Gradient descent. Without momentum and decay, a sparse gradient touches only its rows.

    >>> w, optimizer = tf.Variable(1.0), tf.optimizers.SGD(0.25, momentum=0.5)
    >>> [(optimizer.apply([1.0], [w]), float(w))[1] for _ in range(2)]
    [0.75, 0.375]
    """

    _OWN = ("momentum", "nesterov")

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: Operand = 0.0,
        nesterov: bool = False,
        weight_decay: Operand | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate, weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema,
            ema_momentum, ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps,
            name, **kwargs,
        )  # fmt: skip
        self.momentum, self.nesterov = self._fraction("momentum", momentum), nesterov

    def _slot_names(self) -> tuple[str, ...]:
        return _momentum_slot(self.momentum)

    def _rule(self) -> tuple[Op, tuple[str, ...], dict[str, Any]]:
        return SGD_UPDATE, ("momentum",), {"nesterov": bool(self.nesterov)}


class Adam(Optimizer):
    """Steps by the moving mean of the gradient over the root of the moving mean of its square.

    >>> w = tf.Variable([1.0, 1.0])
    >>> tf.optimizers.Adam(0.25).apply([[100.0, -0.1]], [w])
    >>> w.numpy().round(2).tolist()
    [0.75, 1.25]
    """

    _OWN = ("beta_1", "beta_2", "epsilon", "amsgrad")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Operand = 0.9,
        beta_2: Operand = 0.999,
        epsilon: Operand = 1e-07,
        amsgrad: bool = False,
        weight_decay: Operand | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate, weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema,
            ema_momentum, ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps,
            name, **kwargs,
        )  # fmt: skip
        self.beta_1 = self._fraction("beta_1", beta_1)
        self.beta_2 = self._fraction("beta_2", beta_2)
        self.epsilon, self.amsgrad = self._number("epsilon", epsilon), amsgrad

    def build(self, var_list: Iterable[Variable]) -> None:
        """Make the slots for these variables. The first step does it otherwise."""
        super().build(var_list)

    def _slot_names(self) -> tuple[str, ...]:
        return ("momentum", "velocity") + ("velocity_hat",) * bool(self.amsgrad)

    def _slot_order(self, names: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [names[:2], names[2:]]

    def _rule(self) -> tuple[Op, tuple[str, ...], dict[str, Any]]:
        return ADAM_UPDATE, ("beta_1", "beta_2", "epsilon"), {}


class AdamW(Adam):
    """Adam that first shrinks each variable by `weight_decay` times the learning rate.

    >>> w = tf.Variable(8.0)
    >>> tf.optimizers.AdamW(0.5, weight_decay=0.5).apply([0.0], [w])
    >>> float(w)
    6.0
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: Operand = 0.004,
        beta_1: Operand = 0.9,
        beta_2: Operand = 0.999,
        epsilon: Operand = 1e-07,
        amsgrad: bool = False,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate, beta_1, beta_2, epsilon, amsgrad,
            weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema,
            ema_momentum, ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps,
            name, **kwargs,
        )  # fmt: skip
        self._number("weight_decay", weight_decay)


class RMSprop(Optimizer):
    """Steps by the gradient over the root of the moving mean of its square.

    >>> w = tf.Variable(1.0)
    >>> tf.optimizers.RMSprop(0.25, rho=0.75).apply([100.0], [w])
    >>> round(float(w), 4)
    0.5
    """

    _OWN = ("rho", "momentum", "epsilon", "centered")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Operand = 0.9,
        momentum: Operand = 0.0,
        epsilon: Operand = 1e-07,
        centered: bool = False,
        weight_decay: Operand | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate, weight_decay, clipnorm, clipvalue, global_clipnorm, use_ema,
            ema_momentum, ema_overwrite_frequency, loss_scale_factor, gradient_accumulation_steps,
            name, **kwargs,
        )  # fmt: skip
        self.rho, self.momentum = self._fraction("rho", rho), self._fraction("momentum", momentum)
        self.epsilon, self.centered = self._number("epsilon", epsilon), centered
        if not converts_to_tensor(self.epsilon) and self.epsilon <= 0:
            raise ArgumentError(f"RMSprop: `epsilon` is {self.epsilon}, but must be positive.")

    def build(self, var_list: Iterable[Variable]) -> None:
        """Make the slots for these variables. The first step does it otherwise."""
        super().build(var_list)

    def _slot_names(self) -> tuple[str, ...]:
        mean = ("average_gradient",) * bool(self.centered)
        return ("velocity", *_momentum_slot(self.momentum), *mean)

    def _rule(self) -> tuple[Op, tuple[str, ...], dict[str, Any]]:
        return RMSPROP_UPDATE, ("rho", "momentum", "epsilon"), {"centered": bool(self.centered)}
