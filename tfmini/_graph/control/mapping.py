"""map_fn and scan: loops over the first axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tfmini._core import nest, rows, rules
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import SHAPE_OF, DTypeLike, as_dtype, int64
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.op import Op
from tfmini._core.sizes import Size, is_known, unknown
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._graph import autograph
from tfmini._graph.control.loops import backward_if, repeated
from tfmini._graph.control.tensor_array import TensorArray
from tfmini._ops.array.dynamic_slices import ROW
from tfmini._ops.array.join import concat
from tfmini._ops.array.reorder import reverse as flip

Step: TypeAlias = Callable[[Any, Any], Any]
_CURES = {
    "map_fn": "Unless it returns what it is given, describe its result in `fn_output_signature`.",
    "scan": "It must return what `initializer` holds.",
}


def _length_rule(*elems: Value) -> Value:
    shapes = [rules.at_least(value.shape, 1, "elems") for value in elems]
    length: Size = unknown()
    for shape in filter(None, shapes):
        length = rules.merge_size(length, shape[0], "the first sizes of `elems`")
    return Value(int64, ())


def _length(xp: object, *elems: Value) -> Any:
    lengths = [x.shape[0] for x in elems if x.shape]
    return next(filter(is_known, lengths), lengths[0])


_LENGTH = Op(
    "loop over", {"*elems": SHAPE_OF}, _length_rule, _length, elements=_length, rows=rows.measured
)


def _prepared(op: str, fn: object, elems: object) -> tuple[Callable[..., Any], Any, Tensor]:
    if not callable(fn):
        raise must_be(op, "fn", fn, "callable")
    tensors = nest.map_structure(lambda x: as_tensor(x, op=op, argument="elems"), elems)
    if not nest.flatten(tensors):
        raise ArgumentError(f"{op}: `elems` is empty. Pass a tensor, or a structure of them.")
    return autograph.for_now(fn), tensors, _LENGTH(*nest.flatten(tensors))


def _stacked(op: str, advance: Step, carry: object, specs: object, length: Tensor) -> Any:
    """Run `carry, result = advance(step, carry)` for each step, and stack the results."""
    arrays = [TensorArray(s.dtype, length, element_shape=s.shape) for s in nest.flatten(specs)]

    def body(step: Any, carry: object, arrays: list[TensorArray]) -> list[Any]:
        carry, result = advance(step, carry)
        found, written = nest.mismatch(specs, result, False, False), []
        for array, leaf in zip(arrays, nest.flatten(result)):
            if not found and converts_to_tensor(leaf) and leaf.dtype is not array.dtype:
                found = f"{array.dtype.name} against {leaf.dtype.name}"
            if found:
                cure = _CURES[op]
                raise ArgumentError(f"{op}: `fn` does not return what is expected: {found}. {cure}")
            written.append(array._write(step, array._checked(leaf, "write"), check=False))
        return [carry, written]

    _, arrays = repeated(length, body, [carry, arrays], "the accumulator", "results")
    return nest.fill(specs, (array.stack() for array in arrays), False)


def _rows(elems: Any, step: Any) -> Any:
    return nest.map_structure(lambda x: ROW(x, step, axis=0), elems)


@dispatchable
def map_fn(
    fn: Callable[[Any], Any],
    elems: object,
    dtype: DTypeLike = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: object = None,
) -> Any:
    """Apply `fn` to each row of `elems`, and stack the results. Traced, it is one loop.

    >>> tf.map_fn(tf.reduce_sum, tf.constant([[1, 2], [3, 4]])).numpy().tolist()
    [3, 7]
    """
    signature = dtype if fn_output_signature is None else fn_output_signature
    leaves = nest.flatten([elems, signature])
    if any(isinstance(x, Composite | TypeSpec) and not isinstance(x, TensorSpec) for x in leaves):
        from tfmini._graph.control.ragged_mapping import map_rows

        return backward_if(back_prop, map_rows(fn, elems, signature))
    fn, elems, length = _prepared("map_fn", fn, elems)
    signature = nest.map_structure(lambda x: x.dtype, elems) if signature is None else signature
    specs = nest.map_structure(
        lambda s: s if isinstance(s, TensorSpec) else TensorSpec(None, as_dtype(s)), signature
    )
    result = _stacked("map_fn", lambda step, _: (None, fn(_rows(elems, step))), None, specs, length)
    return backward_if(back_prop, result)


def _accumulating(
    op: str, fn: object, elems: object, initializer: object, reverse: bool
) -> tuple[Step, Any, Tensor]:
    """The next accumulator as a function of the step and the last; the first; and the steps."""
    fn, elems, length = _prepared(op, fn, elems)
    elems = nest.map_structure(lambda x: flip(x, [0]), elems) if reverse else elems
    if initializer is None:
        initializer = nest.map_structure(lambda x: x[0], elems)
        elems, length = nest.map_structure(lambda x: x[1:], elems), length - 1
    first = nest.map_structure(lambda x: as_tensor(x, op=op, argument="initializer"), initializer)
    return lambda step, last: fn(last, _rows(elems, step)), first, length


def scan(
    fn: Callable[[Any, Any], Any],
    elems: object,
    initializer: object = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Fold `fn(accumulator, row)` over the rows of `elems`, and stack every accumulator.

    >>> tf.scan(lambda total, x: total + x, tf.constant([1, 2, 3])).numpy().tolist()
    [1, 3, 6]
    """
    advance, first, length = _accumulating("scan", fn, elems, initializer, reverse)
    specs = nest.map_structure(TensorSpec.from_tensor, first)
    result = _stacked("scan", lambda *state: (advance(*state),) * 2, first, specs, length)
    if initializer is None:
        result = nest.map_structure(lambda x, rest: concat([x[None], rest], 0), first, result)
    result = nest.map_structure(lambda x: flip(x, [0]), result) if reverse else result
    return backward_if(back_prop, result)


def _folding(op: str, reverse: bool, doc: str) -> Callable[..., Any]:
    def fold(
        fn: Step,
        elems: object,
        initializer: object = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        advance, first, length = _accumulating(op, fn, elems, initializer, reverse)
        (total,) = repeated(length, lambda *state: [advance(*state)], [first], "the accumulator")
        return backward_if(back_prop, total)

    fold.__name__, fold.__qualname__, fold.__doc__ = op, op, doc
    return fold


_FOLDS = """Fold `fn(accumulator, row)` over the rows of `elems`, from the {}.

    >>> int(tf.{}(lambda total, x: total * 10 + x, tf.constant([1, 2, 3])))
    {}
    """
foldl = _folding("foldl", False, _FOLDS.format("first", "foldl", 123))
foldr = _folding("foldr", True, _FOLDS.format("last", "foldr", 321))
