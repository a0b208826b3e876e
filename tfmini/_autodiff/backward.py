"""The record of differentiable ops, and the backward pass over it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

from tfmini._core.dtypes import EACH, FLOAT8, INEXACT, VARIANT
from tfmini._core.op import Attrs, Op
from tfmini._core.sizes import all_known
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.dynamic_slices import Patch
from tfmini._ops.array.join import concat, or_zeros
from tfmini._ops.array.scatter import IndexedSlices

DIFFERENTIABLE = (INEXACT | FLOAT8 | VARIANT).members
# In place of a gradient: the operand reaches only such results of a call, a branch or a loop as
# have none. A source behind it gets zeros, as in TensorFlow, but nothing is computed on the way.
UNUSED: Final = object()


class Entry(NamedTuple):
    op: Op
    operands: Sequence[Value]
    attrs: Attrs
    results: Sequence[Value]


class Recording:
    """The ops that depend on watched values, in the order in which they ran."""

    def __init__(self, watch_variables: bool = False) -> None:
        self.watch_variables = watch_variables
        self.entries: list[Entry] = []
        self.tracked: set[Value] = set()
        self.variables: dict[Cell, Any] = {}  # those that are watched, kept alive

    def watch(self, value: Value) -> None:
        if value.dtype in DIFFERENTIABLE:
            self.tracked.add(value)
        if isinstance(value, Cell):
            self.variables[value] = value.owner and value.owner()

    def wants(self, operands: Iterable[Value], cells: Iterable[Cell] = ()) -> bool:
        """Whether an op on these would be recorded."""
        for cell in cells:
            if self.watch_variables and cell not in self.variables:
                variable = cell.owner and cell.owner()
                if variable is not None and variable.trainable:
                    self.watch(cell)
        return not (self.tracked.isdisjoint(operands) and self.tracked.isdisjoint(cells))

    def record(self, op: Op, operands: Sequence[Value], attrs: Attrs, results: Any) -> None:
        if not op.differentiable:
            return
        if "variables" in attrs:
            if not self.wants(operands, attrs["variables"]):
                return
            operands = [*operands, *attrs["variables"]]
        elif self.tracked.isdisjoint(operands):
            return
        results = results if results.__class__ is list else [results]
        self.tracked.update([result for result in results if result.dtype in DIFFERENTIABLE])
        self.entries.append(Entry(op, operands, attrs, results))

    def backward(
        self, seeds: Iterable[tuple[Value, object]], sources: Sequence[Value]
    ) -> list[list[Any]]:
        """Given the gradients of some values, the terms of each source's gradient. See `summed`."""
        useful = {source for source in sources if source in self.tracked}
        entries = []
        for entry in self.entries:
            if not useful.isdisjoint(entry.operands):
                entries.append(entry)
                useful.update([result for result in entry.results if result in self.tracked])
        terms: dict[Value, list[Any]] = {}
        for value, seed in seeds:
            if value in useful and seed is not None:
                terms.setdefault(value, []).append(seed)
        kept, unused = set(sources), set[Value]()
        for entry in reversed(entries):
            op, operands, _, results = entry
            found = [terms.get(r) if r in kept else terms.pop(r, None) for r in results]
            if not any(found):
                if not unused.isdisjoint(results):
                    unused.update(useful.intersection(differentiated(op, operands)))
                continue
            wanted = [operand in useful for operand in operands]
            gradients = _pull_back(entry, found, wanted)
            for operand, is_wanted, gradient in zip(operands, wanted, gradients):
                if is_wanted and gradient is UNUSED:
                    unused.add(operand)
                elif is_wanted and gradient is not None:
                    more = gradient if gradient.__class__ is list else [gradient]
                    terms.setdefault(operand, []).extend(more)
        for source in sources:
            if source in unused and source not in terms:
                like = source.read() if isinstance(source, Cell) else Tensor(source)
                terms[source] = [zeros_like(like)]
        return [terms.get(source, []) for source in sources]


def differentiated(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    """The operands through which a gradient can leave an op."""
    if op.gradients:
        return [value for value, gradient in zip(operands, op.gradients) if gradient]
    return operands if op.differentiable else []


def _pull_back(entry: Entry, terms: list[Any], wanted: list[bool]) -> Sequence[Any]:
    op, operands, attrs, results = entry
    if op.passes_gradient:  # sparse terms stay sparse
        resizes = isinstance(operands[0], Cell) and not all_known(operands[0].shape)
        if resizes and any(isinstance(term, Patch) for term in terms[0]):
            return [dense(terms[0], Tensor(results[0]))]  # in the shape that was read
        return [each or UNUSED for each in terms]
    outputs = [Tensor(result) for result in results]
    inputs = [Tensor(operand) for operand in operands if not isinstance(operand, Cell)]
    upstreams = [dense(each, output) if each else None for each, output in zip(terms, outputs)]
    if op.pullback:
        return op.pullback(upstreams, outputs, inputs, wanted, **attrs)
    return [
        gradient(upstreams[0], outputs[0], *inputs, **attrs) if gradient and is_wanted else None
        for gradient, is_wanted in zip(op.gradients, wanted)
    ]


def dense(terms: Sequence[Any], like: Any) -> Tensor:
    """The sum of tensors, IndexedSlices and patches, as a tensor shaped like `like`."""
    if len(terms) == 1 and terms[0].__class__ is Tensor:
        return terms[0]
    whole = [term for term in terms if not isinstance(term, IndexedSlices | Patch)]
    result = functools.reduce(operator.add, whole) if whole else zeros_like(like)
    for term in terms:
        result = term.add_to(result) if isinstance(term, IndexedSlices | Patch) else result
    return result


def summed(terms: Sequence[Any], like: Any, zeros: bool = False) -> Tensor | IndexedSlices | None:
    """A gradient as users get it: None or `zeros` with no terms, IndexedSlices if all are."""
    if not terms:
        return zeros_like(like) if zeros else None
    if not all(isinstance(term, IndexedSlices) for term in terms):
        return dense(terms, like)
    if len(terms) == 1:
        return terms[0]
    indices = [term.indices for term in terms]
    if len({index.dtype for index in indices}) > 1:
        indices = [cast(index, "int64") for index in indices]
    values = concat([term.values for term in terms], 0)
    return IndexedSlices(values, concat(indices, 0), terms[0].dense_shape)


# From the gradients of the results and the operands after the arguments, to the gradients of the
# arguments and of the variables.
Backward = Callable[[Sequence[Tensor], Sequence[Tensor]], tuple[list[Any], list[Any]]]


def _custom_pullback(
    upstreams: Any, results: Any, operands: Any, wanted: object, *, count: int, **attrs: Any
) -> list[Any]:
    of_arguments, of_variables = attrs["backward"](or_zeros(upstreams, results), operands[count:])
    return [*of_arguments, *[None] * (len(operands) - count), *of_variables]


# It stands on a tape for a function with a gradient of its own.
CUSTOM_GRADIENT = Op(
    "custom_gradient", {"*operands": EACH}, lambda *_, **__: [], pullback=_custom_pullback
)
