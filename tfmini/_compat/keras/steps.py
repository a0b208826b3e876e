"""An eager step of one of Keras's own optimizers is one traced call, and not hundreds of ops."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from keras.src.backend import Variable as Weight
from keras.src.optimizers import Optimizer

from tfmini._core.context import context, init_scope
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import float32, float64
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import PLAIN
from tfmini._graph.function import function
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.variables import Variable

Gradients: TypeAlias = Sequence[Tensor | IndexedSlices]
Apply: TypeAlias = Callable[[Optimizer, Gradients, Sequence[Variable]], None]

_STEPS = "_traced_steps"  # the attribute in which an optimizer keeps them
_MOST_STEPS = 16
_METHODS = (
    *("update_step", "assign", "assign_add", "assign_sub"),
    *("_backend_update_step", "_clip_gradients", "_apply_weight_decay"),
)


class _Steps:
    """An optimizer's traces, by settings and variables. No dict, which checkpoints would follow."""

    def __init__(self) -> None:
        self.known: dict[Hashable, Callable[..., None]] = {}


def _is_keras_own(optimizer: Optimizer) -> bool:
    """A user's code may print, count or branch, so it must run at every step."""
    kind = type(optimizer)
    homes = [getattr(getattr(kind, name), "__globals__", {}).get("__name__") for name in _METHODS]
    return all(str(home).startswith("keras.src.") for home in (kind.__module__, *homes))


def _settings(optimizer: Optimizer) -> Hashable | None:
    """All that a trace takes for fixed. None if one is a method, or may change unseen."""
    found: list[Hashable] = []
    for name, value in vars(optimizer).items():
        if type(value) in PLAIN or isinstance(value, numbers.Number):
            found.append((name, value))
        elif isinstance(value, list):
            found.append(tuple(map(id, value)))
        elif name[0] == "_" and not callable(value):
            found.append(name == _STEPS or id(value))
        elif name != "_learning_rate":
            return None
    return tuple(found)


def _step(apply: Apply, optimizer: Optimizer, variables: Sequence[Variable]) -> Callable[..., None]:
    def step(gradients: Gradients, *rate: Tensor) -> None:
        twin = object.__new__(type(optimizer))  # whose rate, if it is computed, is the argument
        vars(twin).update(attributes, **dict(zip(["_learning_rate"], rate)))
        apply(twin, gradients, variables)

    attributes = {name: value for name, value in vars(optimizer).items() if name != _STEPS}
    step.__name__ = f"{type(optimizer).__name__}.apply"
    return function(step, autograph=False, reduce_retracing=True)


def _computed_rate(optimizer: Optimizer, variables: Sequence[Variable]) -> list[Tensor]:
    """A schedule or a function is called outside the trace, as it may be any Python."""
    if isinstance(optimizer._learning_rate, Weight):
        return []
    if isinstance(rate := optimizer.learning_rate, numbers.Real):
        is_wide = any(variable.dtype == float64.name for variable in variables)
        return [as_tensor(float(rate), float64 if is_wide else float32)]
    return [as_tensor(rate)]


def traced(apply: Apply) -> Apply:
    """Wrap the method that clips, decays, updates and averages."""

    @functools.wraps(apply)
    def step(optimizer: Optimizer, gradients: Gradients, variables: Sequence[Variable]) -> None:
        if (
            context.graph is not None
            or not all(isinstance(each, Tensor | IndexedSlices) for each in gradients)
            or not _is_keras_own(optimizer)
        ):
            return apply(optimizer, gradients, variables)
        known = vars(optimizer).setdefault(_STEPS, _Steps()).known
        if (settings := _settings(optimizer)) is None:
            return apply(optimizer, gradients, variables)
        held = [each.value if isinstance(each, Weight) else each for each in variables]
        if context.replica is not None:
            if optimizer.clipnorm or optimizer.clipvalue or optimizer.global_clipnorm:
                return apply(optimizer, gradients, variables)  # each replica clips its own
            for variable in held:
                context.replica._check_owned(variable)
            return context.replica._with_sums(lambda x: step(optimizer, x, variables), gradients)
        if (run := known.get(key := (settings, *map(id, held)))) is None:
            # Only a second call traces, so a setting that changes at each step costs no traces.
            if len(known) == _MOST_STEPS:
                del known[next(iter(known))]
            known[key] = _step(apply, optimizer, list(variables))
            return apply(optimizer, gradients, variables)
        with init_scope():
            return run(list(gradients), *_computed_rate(optimizer, variables))

    return step
