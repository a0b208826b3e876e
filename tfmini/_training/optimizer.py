"""What the optimizers share: slots, clipping, weight decay, averaging and accumulation."""

from __future__ import annotations

import abc
import contextlib
import inspect
import numbers
import re
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from tfmini._core import hooks, rules
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor, operand_value
from tfmini._core.dtypes import float32, float64, int64
from tfmini._core.errors import ArgumentError, UnimplementedError, brief
from tfmini._core.op import Op
from tfmini._core.spec import acts_as_variable
from tfmini._core.state import LOCK
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.trackable import AutoTrackable, announce
from tfmini._graph.control.branches import cond
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.variables import Variable
from tfmini._training.gradients import clipped, fitted, like, scaled
from tfmini._training.module import snake_case

_AVERAGE, _ACCUMULATOR = "average", "gradient_accumulator"


class _Entry:
    """A variable that an optimizer trains, and its slots by their names."""

    def __init__(self, variable: Variable, slots: dict[str, Variable], decays: bool) -> None:
        self.variable, self.slots, self.decays = variable, slots, decays


class _Entries:
    """No list or dict, so that a checkpoint of an optimizer does not hold the model."""

    def __init__(self, entries: Iterable[_Entry] = (), undecayed: Iterable[Variable] = ()) -> None:
        self.by_id = {id(entry.variable): entry for entry in entries}
        self.undecayed = list(undecayed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Entries, (list(self.by_id.values()), self.undecayed)


def _setting(value: Operand, argument: str) -> Tensor:
    if converts_to_tensor(value):
        return as_tensor(value)
    return Tensor(operand_value(value, float64, "apply_gradients", argument))


def _wants_step(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    return False


def _in_keras(name: str) -> Callable[..., Any]:
    def method(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        return getattr(hooks.to_keras(self), name)(self, *args, **kwargs)

    method.__doc__ = "Keras's method. Calling it turns this optimizer into Keras's."
    return method


def _of_keras(variables: Any) -> bool:
    return isinstance(variables, list) and any(map(acts_as_variable, variables))


def _listed(variables: Any) -> Any:
    is_several = isinstance(variables, Iterable) and not converts_to_tensor(variables)
    return list(variables) if is_several else variables


class Optimizer(AutoTrackable, metaclass=abc.ABCMeta):
    """The base of SGD, Adam, AdamW and RMSprop, which follow Keras 3's update rules.

    `learning_rate` is a number, a variable, a function of nothing or a function of the step.
    An optimizer turns into Keras's when it meets a Keras model or variable, and a subclass that
    has its own `update_step` is Keras's from the start.

    >>> w, optimizer = tf.Variable(1.0), tf.optimizers.SGD(lambda step: 0.5)
    >>> int(optimizer.apply_gradients([(1.0, w)])), float(w)
    (1, 0.5)
    """

    _OWN: tuple[str, ...] = ()  # the arguments that a subclass adds
    _SHARED = (
        *("name", "weight_decay", "clipnorm", "global_clipnorm", "clipvalue", "use_ema"),
        *("ema_momentum", "ema_overwrite_frequency", "loss_scale_factor"),
        "gradient_accumulation_steps",
    )
    _alive: ClassVar[weakref.WeakSet[Optimizer]] = weakref.WeakSet()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls._needs_keras():
            with contextlib.suppress(AttributeError):  # making an instance says why
                hooks.to_keras(cls)

    @classmethod
    def _needs_keras(cls) -> bool:
        return cls._rule is Optimizer._rule or cls.update_step is not Optimizer.update_step

    def __init__(
        self,
        learning_rate: Any,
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
        self._label = label = type(self).__name__
        if type(self) is Optimizer:
            raise UnimplementedError("Optimizer has no rule. Subclass it, with an `update_step`.")
        if self._needs_keras():
            hooks.to_keras(type(self))  # raises, or the class would be Keras's by now
        self._alive.add(self)
        if kwargs:
            raise ArgumentError(
                f"{label}: there is no argument `{next(iter(kwargs))}`. The rate is "
                "`learning_rate`, and a function of the step makes it decay."
            )
        self.name = name or snake_case(label)
        self.weight_decay = self._number("weight_decay", weight_decay, optional=True)
        self.clipnorm = self._number("clipnorm", clipnorm, optional=True)
        self.clipvalue = self._number("clipvalue", clipvalue, optional=True)
        self.global_clipnorm = self._number("global_clipnorm", global_clipnorm, optional=True)
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ArgumentError(f"{label}: give one of `clipnorm`, `clipvalue`, `global_clipnorm`.")
        self.use_ema = use_ema
        self.ema_momentum = self._fraction("ema_momentum", ema_momentum)
        self.ema_overwrite_frequency = self._count(
            "ema_overwrite_frequency", ema_overwrite_frequency, 1
        )
        self.gradient_accumulation_steps = self._count(
            "gradient_accumulation_steps", gradient_accumulation_steps, 2
        )
        self.loss_scale_factor = self._number("loss_scale_factor", loss_scale_factor, optional=True)
        if not converts_to_tensor(loss_scale_factor) and loss_scale_factor == 0:
            raise ArgumentError(f"{label}: `loss_scale_factor` is 0. For no scaling, pass None.")
        self.built, self._entries, self._undecayed_names = False, _Entries(), list[str]()
        self._iterations = self._variable(lambda: 0, "iteration", int64)
        self._learning_rate: Any = None
        self.learning_rate = learning_rate

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._alive.add(self)

    def _number(self, argument: str, value: Any, optional: bool = False) -> Any:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if (
            isinstance(value, numbers.Real)
            or converts_to_tensor(value)
            or (optional and value is None)
        ):
            return value
        raise ArgumentError(f"{self._label}: `{argument}` is {brief(value)}, but must be a number.")

    def _fraction(self, argument: str, value: Any) -> Any:
        value = self._number(argument, value)
        if not converts_to_tensor(value) and not 0 <= value <= 1:
            raise ArgumentError(f"{self._label}: `{argument}` is {value}, but must be in [0, 1].")
        return value

    def _count(self, argument: str, value: Any, least: int) -> int | None:
        if value and not (isinstance(value, numbers.Integral) and int(value) >= least):
            raise ArgumentError(
                f"{self._label}: `{argument}` is {brief(value)}. Pass an integer from {least} up, "
                "or None."
            )
        return int(value) if value else None

    def _variable(self, initial: Callable[[], Any], name: str, dtype: Any) -> Variable:
        with setting(graph=None, tapes=(), replica=None, scope=f"{self.name}/"):
            return Variable(initial, trainable=False, name=name, dtype=dtype)

    def _slot_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _all_slot_names(self) -> tuple[str, ...]:
        names = self._slot_names() + (_AVERAGE,) * bool(self.use_ema)
        return names + (_ACCUMULATOR,) * bool(self.gradient_accumulation_steps)

    def _rule(self) -> tuple[Op, tuple[str, ...], dict[str, Any]]:
        """The update's op, the attributes that are its settings, and its options."""
        raise NotImplementedError

    @property
    def learning_rate(self) -> Any:
        """The variable that holds the rate, or what its function gives now. It can be set."""
        rate = self._learning_rate
        if not callable(rate):
            return rate
        return rate(self._iterations.read_value()) if self._rate_wants_step else rate()

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if callable(rate):
            self._learning_rate, self._rate_wants_step = rate, _wants_step(rate)
        elif isinstance(self._learning_rate, Variable):
            rate = self._number("learning_rate", rate)
            self._learning_rate.assign(like(rate, self._learning_rate))
        elif isinstance(rate, Variable):
            self._learning_rate = rate
        else:
            rate = self._number("learning_rate", rate)
            variable = self._variable(lambda: cast(rate, float32), "learning_rate", float32)
            rules.with_rank(variable._cell.shape, 0, "learning_rate")
            self._learning_rate = variable

    @property
    def iterations(self) -> Any:
        """How many updates it has made."""
        steps = self.gradient_accumulation_steps
        return self._iterations // steps if steps else self._iterations

    @property
    def variables(self) -> list[Variable]:
        """The step count, the learning rate and the slots, in Keras' order."""
        return self._state()

    def _state(self) -> list[Variable]:
        entries = self._entries.by_id.values()
        found = [v for v in (self._iterations, self._learning_rate) if isinstance(v, Variable)]
        groups = [(_AVERAGE,), (_ACCUMULATOR,), *self._slot_order(self._slot_names())]
        return found + [
            e.slots[n] for names in groups for e in entries for n in names if n in e.slots
        ]

    def _slot_order(self, names: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [(name,) for name in names]

    def _trackable_slots(self) -> list[tuple[Variable, dict[str, Variable]]]:
        return [(entry.variable, entry.slots) for entry in self._entries.by_id.values()]

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spare these variables, and those in whose names one of these patterns occurs."""
        if _of_keras(var_list := _listed(var_list)):
            return hooks.to_keras(self).exclude_from_weight_decay(self, var_list, var_names)
        if self.built:
            raise ArgumentError(f"{self._label}: call exclude_from_weight_decay before any step.")
        patterns = [var_names] if isinstance(var_names, str) else list(var_names or ())
        for pattern in patterns:
            try:
                re.compile(pattern)
            except (re.error, TypeError):
                raise ArgumentError(
                    f"{self._label}: `var_names` holds {brief(pattern)}, which is no regular "
                    "expression. Use re.escape on a name, and pass variables in `var_list`."
                ) from None
        listed = () if var_list is None else var_list
        self._entries.undecayed = self._checked(listed, "Names go in `var_names`.")
        self._undecayed_names = patterns

    def build(self, variables: Iterable[Variable]) -> None:
        """Make the slots for these variables. The first step does it otherwise."""
        if _of_keras(variables := _listed(variables)):
            return hooks.to_keras(self).build(self, variables)
        if self.built:
            return
        undecayed, entries = {id(variable) for variable in self._entries.undecayed}, []
        for variable in self._checked(variables):
            spared = any(re.search(pattern, variable.name) for pattern in self._undecayed_names)
            slots = {name: self._slot(variable, name) for name in self._all_slot_names()}
            entries.append(_Entry(variable, slots, not spared and id(variable) not in undecayed))
        self._entries, self.built = _Entries(entries), True
        announce(self, "_slots")

    def _slot(self, variable: Variable, name: str) -> Variable:
        with setting(strategy=variable._strategy):
            label = f"{re.sub('[/:]', '_', variable.name)}_{name}"
            return self._variable(lambda: zeros_like(variable), label, variable.dtype)

    def _checked(self, variables: Iterable[Variable], way_out: str = "") -> list[Variable]:
        if converts_to_tensor(variables) or not isinstance(variables, Iterable):
            raise ArgumentError(f"{self._label}: pass a list of variables, not {brief(variables)}.")
        variables = list(variables)
        for variable in variables:
            if not isinstance(variable, Variable):
                raise ArgumentError(
                    f"{self._label}: {brief(variable)} is not a tf.Variable. {way_out}".strip()
                )
        return variables

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        """Take one step, given (gradient, variable) pairs, and return the step count."""
        pairs = list(grads_and_vars)
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise ArgumentError(
                f"apply_gradients: `grads_and_vars` holds {brief(pairs)}. Pass zip(gradients, "
                "variables), with at least one variable; a zip can be used only once."
            )
        self.apply(*zip(*pairs))
        return self._iterations

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        """Take one step on these variables, or on all that it was built for."""
        if converts_to_tensor(grads) or not isinstance(grads, Iterable):
            raise ArgumentError(f"{self._label}: pass a list of gradients, not {brief(grads)}.")
        grads = list(grads)
        if not grads:
            return
        if _of_keras(trainable_variables := _listed(trainable_variables)):
            return hooks.to_keras(self).apply(self, grads, trainable_variables)
        if trainable_variables is None:
            trainable_variables = [variable for variable, _ in self._trackable_slots()]
        variables = self._checked(trainable_variables, "A pair is (gradient, variable).")
        if len(grads) != len(variables):
            raise ArgumentError(
                f"{self._label}: there are {len(grads)} gradients for {len(variables)} variables. "
                "Give one for each of `trainable_variables`, or of those passed to `build`."
            )
        present = [(g, v) for g, v in zip(grads, variables) if g is not None]
        missing = [v.name for g, v in zip(grads, variables) if g is None]
        if not present:
            raise ArgumentError(
                f"No gradients provided for any variable: {brief(missing)}. Compute the loss from "
                "them inside the GradientTape's block, with tf ops alone."
            )
        with setting(tapes=()):
            gradients = [fitted(g, v, self._label) for g, v in present]
            self.build(variables)
            if Optimizer not in type(self).__mro__:  # a subclass's `build` has called on Keras
                return hooks.to_keras(self).apply(self, grads, variables)
            for variable in variables:
                self._entry(variable)
            if missing:
                warnings.warn(f"Gradients do not exist for variables {missing}.", stacklevel=3)
            variables = [variable for _, variable in present]
            if context.replica is None:
                self._apply(gradients, variables)
            else:
                context.replica._apply_gradients(self._apply, gradients, variables)

    def _entry(self, variable: Variable) -> _Entry:
        if id(variable) not in self._entries.by_id:
            raise ArgumentError(
                f"Unknown variable: {self._label} was built for other variables than "
                f"{variable.name}. Call optimizer.build with all of them before the first step, or "
                "use a second optimizer."
            )
        return self._entries.by_id[id(variable)]

    def _apply(self, gradients: list[Any], variables: list[Variable]) -> None:
        entries = [self._entry(variable) for variable in variables]
        for name in self._all_slot_names():
            if name not in entries[0].slots:
                raise ArgumentError(
                    f"{self._label}: a setting that needs the slot {name!r} was turned on after "
                    "the first step. Pass it to the constructor."
                )
        if (scale := self.loss_scale_factor) is not None:
            gradients = [scaled(g, 1 / scale) for g in gradients]
        if self.gradient_accumulation_steps:
            self._accumulate(gradients, entries, self.gradient_accumulation_steps)
        else:
            self._update(gradients, entries)
        if self.use_ema:
            self._average()
        for variable in variables:
            if variable.constraint is not None:
                variable.assign(variable.constraint(variable.read_value()))
        self._iterations.assign_add(1)

    def _update(self, gradients: list[Any], entries: list[_Entry]) -> None:
        (op, settings, options), names = self._rule(), self._slot_names()
        decay = self.weight_decay
        rate = _setting(self.learning_rate, "learning_rate")
        scalars = [
            rate,
            _setting(0.0 if decay is None else decay, "weight_decay"),
            as_tensor(self.iterations),
            *[_setting(getattr(self, name), name) for name in settings],
        ]
        gradients = clipped(gradients, self.clipnorm, self.clipvalue, self.global_clipnorm)
        for gradient, entry in zip(gradients, entries):
            variable, decays = entry.variable, entry.decays and decay is not None
            square, squared = gradient, False
            if isinstance(gradient, IndexedSlices):
                if not names and not decays:
                    variable.scatter_sub(scaled(gradient, rate))
                    continue
                # Keras squares a repeated row's parts one by one, unless it has clipped them all.
                rows, zeros = gradient, zeros_like(variable)
                square = gradient = rows.add_to(zeros)
                if squared := "velocity" in names and self.global_clipnorm is None:
                    square = scaled(rows, rows.values).add_to(zeros)
            state = [variable, *[entry.slots[name] for name in names]]
            with LOCK:
                x, *slots = [each.read_value() for each in state]
                new = op(
                    x, gradient, square, *scalars, *slots, decays=decays, squared=squared, **options
                )
                for each, value in zip(state, new):
                    each.assign(value)

    def _accumulate(self, gradients: list[Any], entries: list[_Entry], steps: int) -> None:
        sums = [entry.slots[_ACCUMULATOR] for entry in entries]
        for total, gradient in zip(sums, gradients):
            add = total.scatter_add if isinstance(gradient, IndexedSlices) else total.assign_add
            add(gradient)

        def update() -> None:
            self._update([total / steps for total in sums], entries)
            for _, slots in self._trackable_slots():
                slots[_ACCUMULATOR].assign(zeros_like(slots[_ACCUMULATOR]))

        cond((self._iterations + 1) % steps == 0, update, lambda: None)

    def _average(self) -> None:
        started = self.iterations != 0
        for variable, slots in self._trackable_slots():
            momentum = cast(started, variable.dtype) * like(self.ema_momentum, variable)
            slots[_AVERAGE].assign(momentum * slots[_AVERAGE] + (1 - momentum) * variable)
        if self.ema_overwrite_frequency:
            due = (self.iterations + 1) % self.ema_overwrite_frequency == 0
            variables = [variable for variable, _ in self._trackable_slots()]
            cond(due, lambda: self.finalize_variable_values(variables), lambda: None)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """Under `use_ema`, replace these variables' values by their moving averages."""
        for variable in self._checked(var_list) if self.use_ema else ():
            variable.assign(self._entry(variable).slots[_AVERAGE])

    def scale_loss(self, loss: Operand) -> Any:
        """Multiply a loss by `loss_scale_factor`, by which its gradients will be divided."""
        return loss if self.loss_scale_factor is None else loss * self.loss_scale_factor

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        rate = self._learning_rate
        config = {name: getattr(self, name) for name in self._SHARED + self._OWN}
        return {"learning_rate": rate if callable(rate) else float(rate), **config}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if isinstance(config.get("learning_rate"), dict):  # a schedule, as Keras writes it
            theirs = hooks.to_keras(cls)
            return (cls if issubclass(cls, theirs) else theirs).from_config(config, custom_objects)
        return cls(**config)

    update_step, set_weights = _in_keras("update_step"), _in_keras("set_weights")
    assign, assign_add, assign_sub = map(_in_keras, ("assign", "assign_add", "assign_sub"))
    add_variable = _in_keras("add_variable")
    add_variable_from_reference = _in_keras("add_variable_from_reference")
    add_optimizer_variables = _in_keras("add_optimizer_variables")
    save_own_variables = _in_keras("save_own_variables")
    load_own_variables = _in_keras("load_own_variables")
