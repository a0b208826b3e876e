"""Functions that are a few lines over loops, custom gradients or the clock."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Sequence

from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import float32, float64, int32
from tfmini._core.errors import ShapeError
from tfmini._core.op import Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._graph.control.mapping import map_fn
from tfmini._graph.custom_gradient import custom_gradient
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import one_index
from tfmini._ops.array.join import concat
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import shape, size
from tfmini._ops.image.suppression import non_max_suppression
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.formulas import nextafter
from tfmini._ops.math.reductions import reduce_prod

_CLOCK = Op(
    "timestamp", {}, lambda: Value(float64, ()), lambda xp: time.time(), runs_on="host", effect=True
)


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since 1970, at the moment when the op runs."""
    return _CLOCK()


def grad_pass_through(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`f`, with the gradient of the identity."""

    def backward(*upstream: Tensor, variables: Sequence[Tensor] | None = None) -> object:
        return upstream if variables is None else (upstream, [None] * len(variables))

    return functools.wraps(f)(custom_gradient(lambda *args, **kw: (f(*args, **kw), backward)))


def non_max_suppression_padded(
    boxes: Operand,
    scores: Operand,
    max_output_size: Operand,
    iou_threshold: Operand = 0.5,
    score_threshold: Operand = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """non_max_suppression over any batch axes, with zeros after the positions, and their count."""
    op = "non_max_suppression_padded"
    boxes, scores = as_tensor(boxes, op=op), as_tensor(scores, op=op)
    most = one_index(max_output_size, op, "max_output_size", 0)
    overlap = maximum(nextafter(cast(iou_threshold, float32), -1), 0)  # a tie suppresses here

    def one(pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        chosen = non_max_suppression(*pair, most, overlap, score_threshold)
        return fitted(chosen, [most]) if pad_to_max_output_size else chosen, size(chosen)

    if boxes.ndim == 2 or (boxes.ndim is None and not pad_to_max_output_size):
        return one((boxes, scores))
    if not pad_to_max_output_size:
        raise ShapeError(
            f"{op}: `boxes` is a batch {boxes.shape}, so pass pad_to_max_output_size=True."
        )
    batch, count = shape(scores)[:-1], shape(scores)[-1]
    images = reduce_prod(batch)
    rows = reshape(boxes, [images, count, 4]), reshape(scores, [images, count])
    chosen, valid = map_fn(one, rows, fn_output_signature=(int32, int32))
    return reshape(chosen, concat([batch, [cast(most, int32)]], 0)), reshape(valid, batch)
