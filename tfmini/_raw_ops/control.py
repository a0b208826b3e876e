"""Functional control flow, and the lists and optionals that it carries."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tfmini as tf
from tfmini._core.context import context
from tfmini._core.dtypes import DType, variant
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Tensor
from tfmini._graph.control.loops import traced_loop
from tfmini._graph.control.tensor_array import TensorArray
from tfmini._graph.graph import Graph
from tfmini._ops.array.shapes import size_along
from tfmini._raw_ops.ragged_variants import Rows
from tfmini._raw_ops.table import raw_op, raw_ops


@dataclass(eq=False)
class _Optional:
    """What a branch hands to its gradient. The other branches have nothing in its place."""

    values: Sequence[Tensor] | None = None

    def get_value(self) -> Sequence[Tensor] | None:
        return self.values


def _branch(choose: Callable[..., Any], functions: Sequence[Any], inputs: Any, Tout: Any) -> Any:
    blanks: dict[int, list[DType]] = {}
    for function in functions if variant in Tout and context.graph else ():
        with Graph("a branch", context.graph, conditional=True).tracing():
            for at, result in enumerate(function(*inputs)):
                if isinstance(result, _Optional):
                    blanks[at] = [x.dtype for x in result.values or ()] or blanks.get(at, [])

    def run(function: Any) -> list[Any]:
        results = list(tf.nest.flatten(function(*inputs)))
        for at, dtypes in blanks.items():
            results[at] = list(results[at].values or (tf.zeros([], dtype) for dtype in dtypes))
        return results

    results = choose([functools.partial(run, function) for function in functions])
    return [_Optional(result) if at in blanks else result for at, result in enumerate(results)]


@raw_op("If", "StatelessIf")
def _if(cond: Tensor, inputs: list[Any], then_branch: Any, else_branch: Any, Tout: Any) -> Any:
    return _branch(lambda both: tf.cond(cond, *both), [then_branch, else_branch], inputs, Tout)


@raw_op("Case", "StatelessCase")
def _case(index: Tensor, inputs: list[Any], branches: list[Any], Tout: object) -> Any:
    return _branch(functools.partial(tf.switch_case, index), branches, inputs, Tout)


@raw_op("While", "StatelessWhile")
def _while(inputs: list[Any], cond: Any, body: Any) -> list[Any]:
    """What a loop hands on unchanged stays outside it, and keeps all that is known of it."""
    unchanged = getattr(body, "unchanged", ())
    changing = [
        at
        for at, item in enumerate(inputs)
        if isinstance(item, Tensor | TensorArray) and at not in unchanged
    ]
    # A test against maximum_iterations becomes the limit, so that the steps can be counted.
    bounded = getattr(cond, "without_limit", None) if 1 in unchanged else None

    def whole(state: Sequence[object]) -> list[Any]:
        given = dict(zip(changing, state))
        return [given.get(at, item) for at, item in enumerate(inputs)]

    def test(*state: Any) -> Tensor:
        return tf.nest.flatten((bounded or cond)(*whole(state)))[0]

    def step(_: object, *state: Any) -> list[Any]:
        results = tf.nest.flatten(body(*whole(state)))
        return [results[at] for at in changing]

    first, limit = [inputs[at] for at in changing], inputs[1] - inputs[0] if bounded else None
    if context.graph is None:
        advance = functools.partial(step, None)
        return whole(tf.while_loop(test, advance, first, maximum_iterations=limit))
    return whole(traced_loop(test, step, first, limit=limit, relaxes=True))


def _shape(element_shape: Tensor) -> Any:
    """What tracing knows of a shape that is given as -1, or as a vector with -1 for None."""
    if not element_shape.shape.rank or (count := element_shape.shape[0]) is None:
        return None
    if (sizes := tf.get_static_value(element_shape, partial=True)) is None:
        return [None] * count
    return [None if n is None or n < 0 else int(n) for n in sizes]


def _list(dtype: DType, size: Any, element_shape: Tensor, growing: bool) -> TensorArray:
    """Where nothing in a function makes a list grow, its lists are buffers on the device."""
    if dtype is variant:
        return TensorArray(dtype, size, clear_after_read=False, infer_shape=False)
    shape = _shape(element_shape)
    return TensorArray(dtype, size, growing, False, infer_shape=not growing, element_shape=shape)


@raw_op("TensorListFromTensor")
def _from_tensor(x: Any, element_shape: Tensor, growing: bool = True) -> Any:
    if isinstance(x, Rows | TensorArray):
        return x
    return _list(x.dtype, size_along(x, 0), element_shape, growing).unstack(x)


@raw_op("TensorListScatterV2")
def _scattered(x: Tensor, at: Tensor, shape: Tensor, size: Tensor, growing: bool = True) -> Any:
    size = tf.maximum(size, tf.maximum(tf.reduce_max(at), -1) + 1)
    return _list(x.dtype, size, shape, growing).scatter(at, x)


@raw_op("TensorListResize")
def _resized(items: TensorArray, size: Tensor) -> TensorArray:
    data = items._as_data()._data
    blank = TensorArray(items.dtype, tf.maximum(size - items.size(), 0), True)._as_data()._data
    return items._with_components([tf.concat([data, blank], 0)[:size]])


@raw_op("TensorListPopBack")
def _popped(items: TensorArray, element_shape: Tensor) -> tuple[TensorArray, Tensor]:
    rest = items._with_components([items._as_data()._data[:-1]])
    return rest, _shaped(items.read(items.size() - 1), element_shape)


def _zeros_like(x: object) -> Any:
    if isinstance(x, _Optional):
        return _Optional(x.values and [*map(_zeros_like, x.values)])
    return tf.nest.map_structure(tf.zeros_like, x, expand_composites=True)


def _add(inputs: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *xs: sum(xs[1:], xs[0]), *inputs, expand_composites=True)


def _shaped(x: Tensor, element_shape: Tensor, rows: bool = False) -> Tensor:
    shape = _shape(element_shape)
    return x if shape is None or x.dtype is variant else tf.ensure_shape(x, [None] * rows + shape)


@raw_op("EmptyTensorList")
def _empty(element_shape: Tensor, most: Tensor, element_dtype: DType) -> TensorArray:
    if element_dtype is variant:
        raise UnimplementedError(
            "tfmini has no TensorList of lists. TensorFlow makes one for a gradient, inside the "
            "function, of one loop within another. Put the tape around the function."
        )
    return _list(element_dtype, 0, element_shape, True)


@raw_op("TensorListStack")
def _stacked(items: TensorArray, element_shape: Tensor, num_elements: int) -> Any:
    return items if items.dtype is variant else _shaped(items.stack(), element_shape, True)


@raw_op("TensorListConcatV2")
def _concatenated(items: TensorArray, element_shape: Tensor, leading_dims: Tensor) -> Any:
    lengths = tf.map_fn(lambda at: tf.shape(items.read(at))[0], tf.range(items.size()))
    return items.concat(), lengths


@raw_op("TensorListElementShape")
def _element_shape(items: TensorArray) -> Tensor:
    if items.element_shape.rank is None:
        return tf.constant(-1)
    return tf.constant([-1 if size is None else size for size in items.element_shape], tf.int32)


GROWS = {"TensorListResize", "TensorListSplit", "TensorListConcatV2"}

raw_ops(
    {
        "PartitionedCall StatefulPartitionedCall": lambda inputs, f: f(*inputs),
        "ZerosLike": _zeros_like,
        "AddN": lambda inputs: tf.add_n(inputs) if isinstance(inputs[0], Tensor) else _add(inputs),
        "OptionalNone OptionalFromValue": _Optional,
        "OptionalGetValue": lambda optional: optional.get_value(),
        "TensorListReserve": lambda shape, size, element_dtype, growing=True: _list(
            element_dtype, size, shape, growing
        ),
        "TensorListGetItem": lambda items, at, shape: _shaped(items.read(at), shape),
        "TensorListSetItem": lambda items, at, x, resize_if_index_out_of_bounds: items.write(at, x),
        "TensorListPushBack": lambda items, x: items.write(items.size(), x),
        "TensorListGather": lambda items, at, shape: _shaped(items.gather(at), shape, True),
        "TensorListScatterIntoExistingList": lambda items, x, at: items.scatter(at, x),
        "TensorListSplit": lambda x, shape, sizes: _list(x.dtype, 0, shape, True).split(x, sizes),
        "TensorListLength": lambda items: items.size(),
    }
)
