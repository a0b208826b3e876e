"""ExponentialMovingAverage: smoothed copies of variables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tfmini._core.context import enclosing_graph, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import FLOAT, as_dtype, float32
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import Operand
from tfmini._graph.v1.graph import group, outside_functions
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros
from tfmini._ops.math.elementwise import minimum
from tfmini._ops.variables import Variable, VariableAggregation


@dataclass(eq=False, repr=False)
class ExponentialMovingAverage:
    """Keeps for each variable an average, which each `apply` moves towards it by `1 - decay`.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`. An average
    starts at its variable's value and so has no bias: as in TensorFlow, `zero_debias` changes
    nothing.

    >>> weight, smoothed = tf.Variable(0.0), tf.train.ExponentialMovingAverage(0.75)
    >>> smoothed.apply([weight])
    >>> _ = weight.assign(4.0)
    >>> smoothed.apply([weight])
    >>> float(smoothed.average(weight))
    1.0
    """

    decay: Operand
    num_updates: Operand | None = None
    zero_debias: bool = False
    name: str = "ExponentialMovingAverage"

    def __post_init__(self) -> None:
        self._averages: dict[int, tuple[object, Variable]] = {}  # by id, with what keeps it taken

    def apply(self, var_list: Iterable[Variable] | None = None) -> Any:
        """Update the averages of these variables, and make those that are new."""
        if var_list is None and (graph := enclosing_graph()):
            var_list = graph.get_collection("trainable_variables")
        if var_list is None:
            raise ArgumentError(
                "ExponentialMovingAverage.apply: pass the variables, as `var_list`."
            )
        decay = cast(self.decay, float32)
        if self.num_updates is not None:
            updates = cast(self.num_updates, float32)
            decay = minimum(decay, (1 + updates) / (10 + updates))
        moved = []
        for variable in var_list:
            average = self.average(variable)
            average = self._new_average(variable) if average is None else average
            moved.append(average.assign_sub((average - variable) * cast(1 - decay, average.dtype)))
        return group(*moved)

    def _new_average(self, variable: Variable) -> Variable:
        graph, is_variable = enclosing_graph(), hasattr(variable, "assign")
        is_taken = is_variable or (graph and not self.zero_debias)
        if not is_taken or as_dtype(variable.dtype) not in FLOAT:
            raise ArgumentError(
                f"ExponentialMovingAverage.apply: `var_list` holds {brief(variable)}, but must "
                "hold variables of floats. A tf.Graph also takes tensors, without `zero_debias`."
            )
        with outside_functions(), setting(scope=""):
            average = Variable(
                as_tensor(variable) if is_variable else zeros(variable.shape, variable.dtype),
                trainable=False,
                name=self.average_name(variable),
                aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
            )
        self._averages[id(variable)] = variable, average
        if graph and is_variable:
            graph.add_to_collection("moving_average_variables", variable)
        return average

    def average(self, var: Variable) -> Variable | None:
        """The variable that holds the average of `var`, or None before `apply` has seen it."""
        return self._averages[id(var)][1] if id(var) in self._averages else None

    def average_name(self, var: Variable) -> str:
        """The name of that variable."""
        return f"{var.name.removesuffix(':0')}/{self.name}"

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Variable] | None = None
    ) -> dict[str, Variable]:
        """Each variable under its average's name; by default, those that have an average."""
        known: Any = [variable for variable, _ in self._averages.values()]
        others = []
        if graph := enclosing_graph():  # a Saver needs the rest of its variables too
            known = graph.get_collection("trainable_variables")
            known += graph.get_collection("moving_average_variables")
            others = graph.get_collection("variables")
        chosen = list(known if moving_avg_variables is None else moving_avg_variables)
        found = {v.name.removesuffix(":0"): v for v in others if id(v) not in map(id, chosen)}
        return found | {self.average_name(v): v for v in chosen}
