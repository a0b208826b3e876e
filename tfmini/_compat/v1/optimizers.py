"""TensorFlow 1's optimizers. Their rules are the op types of `_raw_ops/optimizers.py`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

import tfmini as tf
from tfmini._compat.v1.scopes import get_variable_scope, name_scope
from tfmini._compat.v1.variables import add_to_collection, trainable_variables
from tfmini._core import nest
from tfmini._core.context import enclosing_graph
from tfmini._core.errors import ArgumentError, UnimplementedError, brief
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.trackable import Trackable
from tfmini._graph.v1.graph import as_operation, outside_functions
from tfmini._graph.v1.operations import Operation
from tfmini._raw_ops.signatures import signature

Gradient: TypeAlias = "Tensor | tf.IndexedSlices"
Rate: TypeAlias = "Operand | Callable[[], Operand]"


class Optimizer(Trackable):
    """The base of the optimizers. A subclass has `_create_slots` and `_apply_dense`.

    >>> v1 = tf.compat.v1
    >>> with tf.Graph().as_default(), v1.Session() as session:
    ...     w = tf.Variable(3.0)
    ...     session.run(v1.train.GradientDescentOptimizer(0.25).minimize(w * w))
    ...     float(session.run(w))
    1.5
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        self._use_locking, self._name = use_locking, name
        self._slots: dict[str, dict[object, tf.Variable]] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Tensor | Callable[[], Tensor],
        global_step: tf.Variable | None = None,
        var_list: object = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: object = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Tensor | None = None,
    ) -> Operation | None:
        """`apply_gradients` of `compute_gradients`."""
        pairs = self.compute_gradients(loss, var_list=var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Tensor | Callable[[], Tensor],
        var_list: object = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: object = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Tensor | None = None,
    ) -> list[tuple[Any, tf.Variable]]:
        """Pairs of a gradient and its variable. Eagerly, `loss` is a function."""
        if callable(loss):
            with tf.GradientTape() as tape:
                tape.watch(nest.flatten(var_list or []))
                value = loss()
            variables = nest.flatten(tape.watched_variables() if var_list is None else var_list)
            return list(zip(tape.gradient(value, variables, grad_loss), variables))
        if tf.executing_eagerly():
            raise RuntimeError("compute_gradients: eagerly, pass a function that gives the loss.")
        variables = trainable_variables() if var_list is None else nest.flatten(var_list)
        return list(zip(tf.compat.v1.gradients(loss, variables, grad_loss), variables))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[object, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Operation | None:
        """Update the variables, and add one to `global_step`."""
        given = list(grads_and_vars)
        found = [(g, v) for g, v in given if g is not None]
        pairs = [(g, v if isinstance(v, tf.Variable) else v.value) for g, v in found]
        if not pairs:
            names = [variable.name for _, variable in given]
            raise ArgumentError(f"No gradients provided for any variable: {brief(names)}.")
        if tf.distribute.has_strategy():
            raise UnimplementedError("Under a strategy, use Keras's optimizers.")
        with outside_functions():
            self._create_slots([variable for _, variable in pairs])

        def update() -> None:
            self._prepare()
            updates = [self._update(gradient, variable) for gradient, variable in pairs]
            with tf.control_dependencies([self._finish(updates, "update")]):
                if global_step is not None:
                    global_step.assign_add(1)

        with name_scope(name, self._name) as scope:
            step = as_operation(update, scope)
        if enclosing_graph():
            add_to_collection("train_op", step)
        return step

    def _update(self, gradient: Any, variable: tf.Variable) -> Any:
        if isinstance(gradient, tf.IndexedSlices):
            update = self._apply_sparse(gradient, variable)
        else:
            update = self._resource_apply_dense(tf.convert_to_tensor(gradient), variable)
        if variable.constraint is None:
            return update
        with tf.control_dependencies([update]):
            return variable.assign(variable.constraint(variable.read_value()))

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        pass

    def _prepare(self) -> None:
        pass

    def _apply_dense(self, grad: Gradient, var: tf.Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method `_apply_dense`.")

    def _resource_apply_dense(self, grad: Tensor, handle: tf.Variable) -> Any:
        return self._apply_dense(grad, handle)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> Any:
        return self._resource_apply_dense(grad.add_to(tf.zeros_like(var)), var)

    def _finish(self, update_ops: Sequence[object], name_scope: str) -> Operation | None:
        return tf.group(update_ops, name=name_scope)

    def _get_or_make_slot(
        self, var: tf.Variable, val: object, slot_name: str, op_name: str
    ) -> tf.Variable:
        slots = self._slots.setdefault(slot_name, {})
        if var.ref() not in slots:
            parts = get_variable_scope().name, var.name.removesuffix(":0"), op_name
            with tf.name_scope(""):
                slots[var.ref()] = tf.Variable(val, False, name="/".join(filter(None, parts)))
        return slots[var.ref()]

    def _zeros_slot(self, var: tf.Variable, slot_name: str, op_name: str) -> tf.Variable:
        zeros = functools.partial(tf.zeros, var.shape, var.dtype)
        return self._get_or_make_slot(var, zeros, slot_name, op_name)

    def get_slot(self, var: tf.Variable, name: str) -> Any:
        return self._slots.get(name, {}).get(var.ref())

    def get_slot_names(self) -> list[str]:
        return sorted(name for name in self._slots if not name.endswith("_power"))

    def variables(self) -> list[tf.Variable]:
        found = [variable for slots in self._slots.values() for variable in slots.values()]
        return sorted(found, key=lambda variable: variable.name)

    def _trackable_children(self, save_type: str = "checkpoint", **_: object) -> dict[str, Any]:
        raise UnimplementedError(
            "Save a TensorFlow 1 optimizer's variables() with tf.compat.v1.train.Saver."
        )


def _as(x: Operand, dtype: tf.DType) -> Operand:
    """A Python float goes through float32, as in TensorFlow, and adds no op to the graph."""
    return dtype.as_numpy_dtype(np.float32(x)) if isinstance(x, int | float) else tf.cast(x, dtype)


class _Rule(Optimizer):
    """Applies an op type. `slots` has each one's first value, and `inputs` the op's others."""

    def __init__(self, name: str, op: str, slots: dict[str, float], **inputs: Rate) -> None:
        super().__init__(False, name)
        self._op, self._first, self._inputs = op, slots, inputs
        self._order = list(slots)
        self._lr = self._learning_rate = inputs.get("lr", inputs.get("alpha"))

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for var in var_list:
            for slot, first in self._first.items():
                if self.get_slot(var, slot) is None:
                    value = tf.fill(var.shape, _as(first, var.dtype))
                    self._get_or_make_slot(var, value, slot, self._name)

    def _prepare(self) -> None:
        self._now = {key: x() if callable(x) else x for key, x in self._inputs.items()}

    def _apply_dense(self, grad: Gradient, var: tf.Variable) -> Operation | None:
        is_sparse = isinstance(grad, tf.IndexedSlices)
        declared = signature(f"Resource{'Sparse' * is_sparse}Apply{self._op}")
        names = [argument.name for argument in declared.inputs]
        given = dict(zip(names, [var, *(self.get_slot(var, slot) for slot in self._order)]))
        given |= {k: _as(x, var.dtype) if k in names else x for k, x in self._now.items()}
        if isinstance(grad, tf.IndexedSlices):
            given |= {"grad": grad.values, "indices": grad.indices}
        given.setdefault("grad" if "grad" in names else "delta", grad)
        return getattr(tf.raw_ops, declared.name)(**given)

    _apply_sparse = _apply_dense


class GradientDescentOptimizer(_Rule):
    """Steps against the gradient."""

    def __init__(
        self, learning_rate: Rate, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(name, "GradientDescent", {}, alpha=learning_rate)

    def _apply_sparse(self, grad: Any, var: tf.Variable) -> Any:
        return var.scatter_sub(grad._with_values(grad.values * _as(self._now["alpha"], var.dtype)))


class MomentumOptimizer(_Rule):
    """Steps against a decaying sum of the gradients."""

    def __init__(
        self,
        learning_rate: Rate,
        momentum: Rate,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        inputs = {"lr": learning_rate, "momentum": momentum, "use_nesterov": use_nesterov}
        super().__init__(name, "Momentum", {"momentum": 0}, **inputs)


class AdagradOptimizer(_Rule):
    """Divides by the root of the sum of the squared gradients."""

    def __init__(
        self,
        learning_rate: Rate,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        slots = {"accumulator": initial_accumulator_value}
        super().__init__(name, "Adagrad", slots, lr=learning_rate)


class AdadeltaOptimizer(_Rule):
    """Scales by the ratio of recent steps to recent gradients."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        rho: Rate = 0.95,
        epsilon: Rate = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        slots = {"accum": 0.0, "accum_update": 0.0}
        super().__init__(name, "Adadelta", slots, lr=learning_rate, rho=rho, epsilon=epsilon)


class RMSPropOptimizer(_Rule):
    """Divides by the root of a moving mean of the squared gradients, which starts at 1."""

    def __init__(
        self,
        learning_rate: Rate,
        decay: Rate = 0.9,
        momentum: Rate = 0.0,
        epsilon: Rate = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        slots = {"rms": 1.0, **({"mg": 0.0} if centered else {}), "momentum": 0.0}
        inputs = {"lr": learning_rate, "rho": decay, "momentum": momentum, "epsilon": epsilon}
        super().__init__(name, "Centered" * centered + "RMSProp", slots, **inputs)
        self._order = sorted(slots, key=lambda slot: slot != "mg")


class AdamOptimizer(_Rule):
    """Divides a moving mean of the gradients by the root of one of their squares."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: Rate = 0.9,
        beta2: Rate = 0.999,
        epsilon: Rate = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        inputs = {"lr": learning_rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(name, "Adam", {"m": 0, "v": 0}, **inputs)

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for beta in ("beta1", "beta2"):
            powers = self._slots.setdefault(f"{beta}_power", {})
            if enclosing_graph() not in powers:
                first = self._inputs[beta]
                powers[enclosing_graph()] = tf.Variable(first, False, name=f"{beta}_power")
        super()._create_slots(var_list)

    def _get_beta_accumulators(self) -> list[tf.Variable]:
        return [self._slots[f"beta{n}_power"][enclosing_graph()] for n in (1, 2)]

    def _prepare(self) -> None:
        super()._prepare()
        powers = [power.read_value() for power in self._get_beta_accumulators()]
        self._now |= dict(zip(("beta1_power", "beta2_power"), powers))

    _apply_sparse: Any = Optimizer._apply_sparse  # the means of all rows decay

    def _finish(self, update_ops: Sequence[object], name_scope: str) -> Operation | None:
        with tf.control_dependencies(update_ops):
            pairs = zip(self._get_beta_accumulators(), ("beta1", "beta2"))
            return tf.group([power.assign(power * self._now[beta]) for power, beta in pairs])
