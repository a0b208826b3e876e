"""einsum.

An equation is held as terms, strings of one letter per axis in which "." is the ellipsis. The last
term is the result's. A gradient is the same equation solved for another of its terms.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
import re
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from tfmini._core import limits, rows, rules
from tfmini._core.convert import as_tensors
from tfmini._core.dtypes import NUMBER, SHAPE_OF
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import KnownShape, Shape, Size, Sizes, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import errors_of
from tfmini._ops.array.broadcast import total
from tfmini._ops.linalg.matmul import product
from tfmini._ops.math.arithmetic import conj

Terms = tuple[str, ...]
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_GUESS = 32  # for an unknown size, when products are put in order
_MOST_SEARCHED = 32  # operands; more are multiplied from the left


@functools.lru_cache(1024)
def _parse(equation: str) -> Terms:
    inputs, arrow, output = "".join(equation.split()).partition("->")
    if not all(_TERM.fullmatch(term) for term in (*inputs.split(","), output)):
        raise ShapeError(
            f"einsum: cannot read {brief(equation)}. Write letters and at most one '...' for each "
            "operand, as in '...ij,jk->...ik'."
        )
    inputs, output = inputs.replace("...", "."), output.replace("...", ".")
    if not arrow:
        output = "".join(c for c in sorted(set(inputs) - {","}) if c == "." or inputs.count(c) == 1)
    for letter in output.replace(".", ""):
        if letter not in inputs or output.count(letter) > 1:
            raise ShapeError(
                f"einsum: the result of {brief(equation)} must name {letter!r} only once, and only "
                "if an operand does."
            )
    return (*inputs.split(","), output)


def _spelled(*terms: str) -> str:
    return repr(",".join(terms).replace(".", "..."))


def _measure(terms: Terms, shapes: Sequence[Shape]) -> tuple[dict[str, Size], Shape]:
    """The size of each letter that is known to have one, and the shape of the ellipsis."""
    sizes: dict[str, Size] = {}
    batch: Shape = ()
    for term, shape in zip(terms, shapes):
        head, dots, tail = term.partition(".")
        if shape is None:
            batch = None if dots else batch
            continue
        end = len(shape) - len(tail)
        if end < len(head) or (end > len(head) and not dots):
            raise ShapeError(
                f"{_spelled(term)} does not fit shape {show(shape)}. Write one letter for each "
                "axis, or '...' for several."
            )
        batch = rules.broadcast(batch, shape[len(head) : end]) if dots else batch
        for letter, size in zip(head + tail, shape[: len(head)] + shape[end:]):
            other = sizes.setdefault(letter, size)
            if rules.differ(other, size):
                raise ShapeError(
                    f"{letter!r} is both {other} and {size} in {_spelled(*terms[: len(shapes)])} "
                    f"with shapes {', '.join(map(show, shapes))}. Only '...' broadcasts."
                )
            sizes[letter] = size if is_known(size) else other
    return sizes, batch


def _einsum_rule(*values: Value, terms: Terms) -> Shape:
    sizes, batch = _measure(terms, [value.shape for value in values])
    head, dots, tail = terms[-1].partition(".")
    if batch and not dots:
        raise ShapeError(
            f"'...' stands for {show(batch)}, which the result {_spelled(terms[-1])} lacks. Add "
            "'...' to it, or name those axes to sum over them."
        )
    if batch is None and dots:
        return None
    named = [sizes[letter] if letter in sizes else unknown() for letter in head + tail]
    return (*named[: len(head)], *(batch or ()), *named[len(head) :])


def _labels(term: str, rank: int) -> tuple[Any, ...]:
    """One label for each axis. Those of the ellipsis count from its end, as broadcasting does."""
    head, _, tail = term.partition(".")
    return (*head, *range(len(head) + len(tail) - rank, 0), *tail)


class _Operand(NamedTuple):
    """What is done to an operand, in this order, before any product."""

    diagonals: list[tuple[int, int]]
    summed: tuple[int, ...]
    order: list[int]

    def prepare(self, xp: Namespace, x: Array) -> Array:
        x = x.reshape([size for size in x.shape if size != 1])
        for axes in self.diagonals:
            x = xp.diagonal(x, 0, *axes)
        if self.summed:
            x = total(xp, x, self.summed).astype(x.dtype)
        return x.transpose(self.order)


class _Plan(NamedTuple):
    """Two operands become (batch, rows, inner) and (batch, inner, columns), for one product."""

    operands: list[_Operand]
    batch: int  # how many axes
    inner: int
    transposed: tuple[bool, bool]  # an operand's matrix, where that leaves its last axis last
    order: list[int]  # of the product's axes in the result
    axes: list[int | None]  # for each axis of the result, which of those it is, if any
    repeats: list[tuple[int, int]]  # the result's axes that share a letter


def _operand(labels: list[Any], wanted: list[Any]) -> _Operand:
    diagonals = []
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            diagonals.append((first, labels.index(label, first + 1)))
            labels = [each for i, each in enumerate(labels) if i not in diagonals[-1]] + [label]
    summed = tuple([i for i, label in enumerate(labels) if label not in wanted])
    left = [label for label in labels if label in wanted]
    return _Operand(diagonals, summed, [left.index(label) for label in wanted])


@functools.lru_cache(1024)
def _plan(terms: Terms, *ones: tuple[bool, ...]) -> _Plan:
    """`ones` marks the sizes that are 1 in each operand, and last in the result if that is given.

    Such an axis has no label, and so broadcasts. No other size matters, so new shapes find a plan.
    """
    *inputs, output = terms
    named = [
        [label for label, one in zip(_labels(term, len(marks)), marks) if not one]
        for term, marks in zip(inputs, ones)
    ]
    if len(ones) > len(inputs):
        result = [None if one else c for c, one in zip(_labels(output, len(ones[-1])), ones[-1])]
    else:
        dots = max(len(marks) - len(term.replace(".", "")) for term, marks in zip(inputs, ones))
        result = list(_labels(output, len(output.replace(".", "")) + dots))
    left, right = dict.fromkeys(named[0]), dict.fromkeys(named[1] if len(named) > 1 else ())
    wanted = [label for label in dict.fromkeys(result) if label in left or label in right]
    batch = [label for label in wanted if label in left and label in right]
    rows = [label for label in left if label in wanted and label not in right]
    inner = [label for label in left if label not in wanted and label in right]
    columns = [label for label in right if label in wanted and label not in left]
    turned = bool(inner and named[0][-1] in rows), bool(inner and named[1][-1] in inner)
    first = inner + rows if turned[0] else rows + inner
    second = columns + inner if turned[1] else inner + columns
    firsts = [(c, result.index(c), i) for i, c in enumerate(result)]
    return _Plan(
        list(map(_operand, named, (batch + first, batch + second))),
        len(batch),
        len(inner),
        turned,
        [(batch + rows + columns).index(label) for label in wanted],
        [wanted.index(c) if c in wanted and at == i else None for c, at, i in firsts],
        [(at, i) for c, at, i in firsts if c is not None and at < i],
    )


def _multiplied(xp: Namespace, a: Array, b: Array, plan: _Plan) -> Array:
    def matrices(x: Array, inner_first: bool) -> tuple[Array, KnownShape]:
        cut = plan.batch + plan.inner if inner_first else x.ndim - plan.inner
        parts = x.shape[plan.batch : cut], x.shape[cut:]
        return x.reshape(*x.shape[: plan.batch], *map(math.prod, parts)), parts[inner_first]

    (a, rows), (b, columns) = matrices(a, plan.transposed[0]), matrices(b, not plan.transposed[1])
    y = product(xp, a, b, plan.transposed) if plan.inner else a * b
    return y.reshape(a.shape[: plan.batch] + rows + columns)


def _ones(shape: Sizes) -> tuple[bool, ...]:
    return tuple([size == 1 for size in shape])


def _contract(xp: Namespace, arrays: Sequence[Array], terms: Terms, shape: Shape = None) -> Array:
    """Solve for the last term. Given its `shape`, it may repeat letters or have some of its own."""
    ones = [_ones(x.shape) for x in arrays]
    plan = _plan(terms, *ones) if shape is None else _plan(terms, *ones, _ones(shape))
    x = plan.operands[0].prepare(xp, arrays[0])
    if len(arrays) > 1:
        x = _multiplied(xp, x, plan.operands[1].prepare(xp, arrays[1]), plan)
    x, axes = x.transpose(plan.order), plan.axes
    if len(axes) > x.ndim:
        x = x.reshape([1 if at is None else x.shape[at] for at in axes])
    if shape is None or x.shape == shape:
        return x
    for pair in plan.repeats:
        sizes = [size if axis in pair else 1 for axis, size in enumerate(shape)]
        x = xp.where(xp.eye(shape[pair[0]], dtype=bool).reshape(sizes), x, x.dtype.type(0))
    return xp.broadcast_to(x, shape)


def _pull(g: Tensor, factors: Sequence[Tensor], wanted: Sequence[bool], terms: Terms) -> list[Any]:
    gradients: list[Any] = [None] * len(factors)
    for i, x in enumerate(factors):
        if wanted[i]:
            others = [j for j in range(len(factors)) if j != i]
            operands = [g, *(conj(factors[j]) for j in others)]
            order = [-1, *others]
            if i:  # keep the factors in the order of the axes that they give
                operands, order = operands[::-1], order[::-1]
            gradients[i] = _EINSUM_LIKE(x, *operands, terms=tuple(terms[j] for j in (*order, i)))
    return gradients


def _summed(values: Sequence[Value], terms: Terms, kept: Container[object]) -> list[list[int]]:
    labels = [_labels(term, len(rows.sizes_of(x))) for term, x in zip(terms, values)]
    return [[axis for axis, label in enumerate(each) if label not in kept] for each in labels]


def _einsum_rows(*values: Value, terms: Terms) -> Rows:
    return Rows(combined=_summed(values, terms, {*terms[-1], *range(-limits.HIGHEST_RANK, 0)}))


def _gradient_rows(like: Value, *values: Value, terms: Terms) -> Rows:
    sizes = rows.sizes_of(like)
    kept = {label for label, size in zip(_labels(terms[-1], len(sizes)), sizes) if size != 1}
    return Rows(combined=[(), *_summed(values, terms, kept)])


EINSUM = Op(
    "einsum",
    {"*inputs": NUMBER},
    _einsum_rule,
    lambda xp, *arrays, terms: _contract(xp, arrays, terms),
    pullback=lambda gs, _, inputs, wanted, *, terms: _pull(gs[0], inputs, wanted, terms),
    costly=True,
    multiplies=True,
    rows=_einsum_rows,
)
_EINSUM_LIKE = Op(
    "einsum_gradient",
    {"like": SHAPE_OF, "*inputs": NUMBER},
    rules.same_shape,
    lambda xp, like, *arrays, terms: _contract(xp, arrays, terms, like.shape),
    pullback=lambda gs, _, inputs, wanted, *, terms: [
        None,
        *_pull(gs[0], inputs[1:], wanted[1:], terms),
    ],
    costly=True,
    multiplies=True,
    rows=_gradient_rows,
)


def _in_pairs(inputs: list[Tensor], terms: Terms) -> Tensor:
    """Multiply two at a time, always the pair whose product saves the most memory."""
    with errors_of("einsum"):
        sizes, _ = _measure(terms, [x._value.shape for x in inputs])
    known = {letter: size for letter, size in sizes.items() if is_known(size)}
    pending, uses = list(zip(terms, inputs)), collections.Counter("".join(terms))

    def count(term: str) -> int:
        return math.prod([known.get(letter, _GUESS) for letter in term])

    def joined(pair: tuple[int, ...]) -> str:
        both = "".join(pending[i][0] for i in pair)
        return "".join(c for c in dict.fromkeys(both) if c == "." or uses[c] > both.count(c))

    def growth(pair: tuple[int, ...]) -> int:
        return count(joined(pair)) - sum(count(pending[i][0]) for i in pair)

    while len(pending) > 2:
        searched = len(pending) if len(pending) <= _MOST_SEARCHED else 2
        pair = min(itertools.combinations(range(searched), 2), key=growth)
        term, (right, b), (left, a) = joined(pair), pending.pop(pair[1]), pending[pair[0]]
        uses.subtract(left + right)
        uses.update(term)
        pending[pair[0]] = term, EINSUM(a, b, terms=(left, right, term))
    (left, a), (right, b) = pending
    return EINSUM(a, b, terms=(left, right, terms[-1]))


def einsum(equation: str, *inputs: Operand, **kwargs: object) -> Tensor:
    """A sum of products in Einstein's notation. The keywords are `optimize` and `name`.

    Three or more operands are multiplied in a greedy order, whatever `optimize` names.

    >>> tf.einsum("...ij,jk->...ik", tf.ones([5, 2, 3]), tf.ones([3, 4])).shape
    TensorShape([5, 2, 4])
    """
    if kwargs and (extra := kwargs.keys() - {"optimize", "name"}):
        raise ArgumentError(f"einsum: its keywords are `optimize` and `name`, not {sorted(extra)}.")
    if not isinstance(equation, str):
        raise must_be("einsum", "equation", equation, "a string")
    terms = _parse(equation)
    if len(terms) != len(inputs) + 1:
        raise ShapeError(
            f"einsum: {brief(equation)} has {len(terms) - 1} operands, but {len(inputs)} were "
            "passed."
        )
    if len(inputs) <= 2:
        return EINSUM(*inputs, terms=terms)
    tensors = as_tensors("einsum", **{f"inputs[{i}]": x for i, x in enumerate(inputs)})
    return _in_pairs(tensors, terms)
