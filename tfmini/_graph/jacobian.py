"""Jacobians: one backward pass for each element of the target, as one compiled loop."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tfmini._autodiff.backward import Recording, dense
from tfmini._core import rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import int64
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.concrete import staged
from tfmini._graph.control.loops import traced_loop
from tfmini._ops.array import create
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.dynamic_slices import PASTE
from tfmini._ops.array.join import concat
from tfmini._ops.array.reorder import transpose
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import expand_dims, shape, size


def _jacobians(
    recording: Recording,
    target: Tensor,
    leaves: Sequence[object],
    sources: Sequence[Value],
    zeros: bool,
    *,
    batched: bool,
) -> list[Any]:
    likes = [as_tensor(leaf) for leaf in leaves]
    if batched:
        mine, theirs = (
            rules.at_least(x._value.shape, 2, "target and source") for x in (target, likes[0])
        )
        if mine and theirs:
            rules.merge_size(
                mine[0], theirs[0], "batch_jacobian: the first sizes of target and source"
            )
    sizes = shape(target, int64)
    each = create.zeros(sizes[1:] if batched else sizes)
    count = size(each, int64)
    connected: list[bool] = []

    def body(step: Tensor, *stacks: Tensor) -> list[Tensor]:
        hot = cast(create.range(count, dtype=int64) == step, target.dtype)
        seed = broadcast_like(reshape(hot, shape(each, int64)), target)
        terms = recording.backward([(target._value, seed)], sources)
        connected[:] = map(bool, terms)
        rows = [expand_dims(dense(found, like), 0) for found, like in zip(terms, likes)]
        return [PASTE(stack, row, step, axis=0, add=False) for stack, row in zip(stacks, rows)]

    first = [create.zeros(concat([[count], shape(like, int64)], 0), like.dtype) for like in likes]
    results = []
    for stack, like in zip(traced_loop(None, body, first, limit=count), likes):
        rest = shape(like, int64)
        if batched:
            rest = rest[1:]
            flat = reshape(stack, [count, sizes[0], size(create.zeros(rest), int64)])
            stack = transpose(flat, [1, 0, 2])
        results.append(reshape(stack, concat([sizes, rest], 0)))
    return [
        result if is_connected or zeros else None
        for result, is_connected in zip(results, connected)
    ]


def jacobians(*args: Any, batched: bool) -> list[Any]:
    trace = functools.partial(_jacobians, *args, batched=batched)
    return staged("jacobian", trace) if context.graph is None else trace()
