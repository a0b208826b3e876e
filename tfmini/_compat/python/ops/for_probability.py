"""What Probability takes from TensorFlow's private modules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tfmini as tf
from tfmini._compat.python.util.deprecation import do_not_generate_docs
from tfmini._core import nest
from tfmini._core.spec import BatchableSpec as BatchableTypeSpec
from tfmini._core.spec import TypeSpec, VariableSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._operators.base import LinearOperator
from tfmini._operators.simple import Diagonal

T = TypeVar("T")
DenseSpec, ENABLE_CONTROL_FLOW_V2 = TypeSpec, True
try_evaluate_constant, as_shape = tf.get_static_value, tf.TensorShape
make_composite_tensor = do_not_generate_docs  # no change: every operator is a composite


def constant_value_as_shape(tensor: Tensor) -> tf.TensorShape:
    if (sizes := tf.get_static_value(tensor, partial=True)) is None:
        return tf.TensorShape(None if tensor.shape[0] is None else [None] * tensor.shape[0])
    known = [None if n is None or n < 0 else n for n in sizes.ravel()]
    return tf.TensorShape(known if sizes.ndim else None)


def GraphOrParentsInXlaContext(graph: object) -> bool:
    """No op is closed to a function here, so a library need not avoid any."""
    return False


def convert_variables_to_tensors(values: T) -> T:
    def read(x: object) -> object:
        return tf.convert_to_tensor(x) if isinstance(x, tf.Variable) else x

    return nest.map_structure(read, nest.without_variables(values), expand_composites=True)


class Convolution:
    """tf.nn.convolution, with its options chosen."""

    def __init__(self, input_shape: object, filter_shape: object, **options: Any) -> None:
        options["dilations"] = options.pop("dilation_rate", None)
        self._options = options

    def __call__(self, inp: Operand, filter: Operand) -> Tensor:
        return tf.nn.convolution(inp, filter, **self._options)


def pfor(loop_fn: Callable[[Tensor], T], iters: Operand, *args: bool, **kwargs: bool) -> T:
    return tf.vectorized_map(loop_fn, tf.range(iters), *args, **kwargs)


def _case_helper(cond: Any, pairs: Any, default: Any, exclusive: bool, *_: str, **__: bool) -> Any:
    """tf.case, which does not trace a branch that a known predicate rules out."""
    pairs = list(pairs.items() if isinstance(pairs, dict) else pairs)
    known = [tf.get_static_value(test) for test, _ in pairs]
    if any(test is None for test in known) or (exclusive and sum(known) > 1):
        return tf.case(pairs, default, exclusive)
    return next((fn for (_, fn), test in zip(pairs, known) if test), default or pairs[-1][1])()


def add_operators(operators: Sequence[LinearOperator]) -> list[LinearOperator]:
    """Their sum, which is diagonal if they are."""
    if all(isinstance(each, Diagonal) for each in operators):
        return [tf.linalg.LinearOperatorDiag(sum(each.diag_part() for each in operators))]
    return [tf.linalg.LinearOperatorFullMatrix(sum(each.to_dense() for each in operators))]
