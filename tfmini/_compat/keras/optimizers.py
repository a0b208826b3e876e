"""How tfmini's own optimizers turn into Keras's.

SGD, Adam, AdamW and RMSprop train plain variables without Keras. One that meets Keras becomes
Keras's optimizer of that name: the same object, holding the same variables.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from keras.src.optimizers.schedules.learning_rate_schedule import LearningRateSchedule
from keras.src.saving import serialization_lib
from keras.src.saving.object_registration import register_keras_serializable

from tfmini._compat.keras.patching import wrap
from tfmini._core.context import setting
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Tensor
from tfmini._ops.variables import Variable
from tfmini._training.algorithms import SGD, Adam, AdamW, RMSprop
from tfmini._training.module import snake_case
from tfmini._training.optimizer import Optimizer

_OURS: tuple[type[Optimizer], ...] = (AdamW, Adam, SGD, RMSprop, Optimizer)
_DECIDING = ("momentum", "clipnorm", "clipvalue", "global_clipnorm")  # Keras has `if`s on them
_FIELDS = ("_label", "_entries", "_undecayed_names", "_rate_wants_step", "_learning_rate")


@register_keras_serializable("tfmini")
class FunctionOfTheStep(LearningRateSchedule):
    """Keras calls a plain function with no argument, and only a schedule with the step."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __call__(self, step: Any) -> Any:
        return self.function(as_tensor(step))

    def get_config(self) -> dict[str, Any]:
        return {"function": serialization_lib.serialize_keras_object(self.function)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> FunctionOfTheStep:
        return cls(serialization_lib.deserialize_keras_object(config["function"]))


def admit(optimizers: ModuleType) -> None:
    """Have Keras take our optimizers, and our classes count Keras's as their instances."""

    def taking_ours(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            for given in (*args, *kwargs.values()):
                if _is_ours(type(given)):
                    convert(given)
            return function(*args, **kwargs)

        return call

    for name in ("get", "serialize"):
        wrap(optimizers, name, taking_ours)
    for ours in _OURS:
        ours.register(_theirs(ours))


def _is_ours(cls: type) -> bool:
    return Optimizer in cls.__mro__


def _theirs(cls: type) -> Any:
    """The nearest of Keras's own classes to one of ours, to a user's, or to one of Keras's."""
    name = next(ours.__name__ for ours in _OURS if issubclass(cls, ours))
    return getattr(sys.modules["keras.src.optimizers"], name)


def convert(target: Optimizer | type[Optimizer]) -> Any:
    """Turn an optimizer or a user's class into Keras's. Returns Keras's class that it now is of."""
    cls = target if isinstance(target, type) else type(target)
    theirs = _theirs(cls)
    if cls in _OURS:
        if not isinstance(target, type):
            _reborn(target, theirs)()
    elif _is_ours(cls):
        # Its methods call super(), so the class itself must change, and all its instances with it.
        roots = tuple(c for c in cls.__mro__ if c not in _OURS and {*c.__bases__} & {*_OURS})
        pending = [
            _reborn(each, type(each)) for each in Optimizer._alive if isinstance(each, roots)
        ]
        for root in roots:
            root.__bases__ = tuple(_theirs(b) if b in _OURS else b for b in root.__bases__)
        for finish in pending:
            finish()
    return theirs


def _setting(optimizer: Optimizer, name: str) -> Any:
    value = getattr(optimizer, name)
    if isinstance(value, Variable) and name in _DECIDING:
        raise ArgumentError(
            f"{type(optimizer).__name__}: `{name}` is a variable, but Keras needs a number. Pass "
            "one, or train plain tf.Variables in a loop of your own."
        )
    return float(value) if isinstance(value, Tensor) else value


def _reborn(optimizer: Any, cls: type) -> Callable[[], None]:
    """Read what our optimizer holds. The result makes it a `cls` of Keras's that holds the same."""
    if "_learning_rate" not in vars(optimizer):  # its constructor has failed, or has yet to run
        return lambda: None
    theirs, rate, state = _theirs(cls), optimizer._learning_rate, optimizer._state()
    settings = {name: _setting(optimizer, name) for name in optimizer._SHARED + optimizer._OWN}
    if (name := settings.pop("name")) == snake_case(type(optimizer).__name__):
        name = None
    named = {"name": name} if name else {}
    if callable(rate) and optimizer._rate_wants_step and not isinstance(rate, LearningRateSchedule):
        rate = FunctionOfTheStep(rate)
    entries, built = optimizer._entries, optimizer.built
    trained = [entry.variable for entry in entries.by_id.values()]
    spared = [*entries.undecayed, *(e.variable for e in entries.by_id.values() if not e.decays)]
    patterns = optimizer._undecayed_names

    def finish() -> None:
        Optimizer._alive.discard(optimizer)
        for key in (*_FIELDS, *settings):
            vars(optimizer).pop(key, None)
        optimizer.__class__ = cls
        with setting(graph=None, tapes=(), replica=None, scope="", strategy=state[0]._strategy):
            theirs.__init__(optimizer, rate if callable(rate) else 0.0, **named)
            for key, value in settings.items():  # which may be variables, as Keras's checks forbid
                setattr(optimizer, key, value)
            if spared or patterns:
                theirs.exclude_from_weight_decay(optimizer, spared, patterns)
            if built:
                theirs.build(optimizer, trained)
        for wrapper, variable in zip(optimizer._variables, state):
            wrapper._value, wrapper._dtype = variable, variable.dtype.name

    return finish
