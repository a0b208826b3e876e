"""Non-maximum suppression, which runs on the host."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, float32, int32
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, is_known, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.image.boxes import EACH_FLOAT, boxes_shape
from tfmini._ops.math.elementwise import lesser_size
from tfmini._ops.math.precision import widened


def _survivors(
    boxes: Array, scores: Array, most: int, overlap: float, floor: float, sigma: float = 0
) -> tuple[Array, Array]:
    """The best box, then the best of those that it leaves, and so on; and their scores."""
    alive = np.flatnonzero(scores > floor)
    boxes, scores = widened(boxes)[alive].T, widened(scores)[alive]
    low, high = np.minimum(boxes[:2], boxes[2:]), np.maximum(boxes[:2], boxes[2:])
    table = np.concatenate([low, high, (high - low).prod(0)[None]])
    chosen: list[int] = []
    finals = []
    while len(alive) and len(chosen) < most:
        best = scores.argmax()
        chosen.append(alive[best])
        finals.append(scores[best])
        box = table[:, best, None]
        shared = np.maximum(
            np.minimum(table[2:4], box[2:4]) - np.maximum(table[:2], box[:2]), 0
        ).prod(0)
        share = np.where(shared > 0, shared / (table[4] + box[4] - shared), 0)
        if sigma > 0:
            scores = scores * np.exp(-0.5 / sigma * share**2)
        kept = scores > floor if sigma > 0 else share <= overlap
        kept[best] = False
        alive, scores, table = alive[kept], scores[kept], table[:, kept]
    return np.array(chosen, np.int64), np.array(finals, scores.dtype)


def _find_bad_threshold(
    xp: Namespace, boxes: Value, scores: Value, overlap: Array, *_: Value, **__: object
) -> Fault:
    return Fault(
        ~((overlap >= 0) & (overlap <= 1)),
        lambda _, found: f"`iou_threshold` is {found}, but must be from 0 to 1.",
        (overlap,),
    )


def _suppression(name: str, rule: Callable[..., list[Value]], kernel: Callable[..., object]) -> Op:
    def checked_rule(
        boxes: Value, scores: Value, *thresholds: Value, **attrs: object
    ) -> list[Value]:
        for each in thresholds:
            rules.with_rank(each.shape, 0, "threshold")
        return rule(boxes, scores, **attrs)

    operands = {"boxes": FLOAT, "scores": FLOAT, "*thresholds": EACH_FLOAT}
    return Op(
        name,
        operands,
        checked_rule,
        kernel,
        indices=("most",),
        check=Check((2,), _find_bad_threshold),
        runs_on="host",
    )


def _suppress_rule(boxes: Value, scores: Value, *, most: Shape) -> list[Value]:
    rules.only(rules.as_sizes(most, "max_output_size"), "max_output_size")
    rules.merge(
        boxes_shape(boxes, 2),
        rules.with_rank(scores.shape, 1, "scores"),
        "the rows of `boxes` and `scores`",
    )
    count = (unknown(),)
    return [Value(int32, count), Value(scores.dtype, count)]


def _suppress_kernel(
    xp: Namespace,
    boxes: Array,
    scores: Array,
    overlap: Array,
    floor: Array,
    sigma: Array,
    *,
    most: tuple[int],
) -> list[Array]:
    if sigma < 0:
        raise ArgumentError(
            f"non_max_suppression: `soft_nms_sigma` is {sigma}, but cannot be negative."
        )
    return list(_survivors(boxes, scores, most[0], overlap, floor, sigma))


_SUPPRESS = _suppression("non_max_suppression", _suppress_rule, _suppress_kernel)


def _floats(*thresholds: Operand) -> list[Tensor]:
    return [
        as_tensor(each, hint=float32, op="non_max_suppression", argument="threshold")
        for each in thresholds
    ]


@dispatchable
def non_max_suppression_with_scores(
    boxes: Operand,
    scores: Operand,
    max_output_size: Operand,
    iou_threshold: Operand = 0.5,
    score_threshold: Operand = -math.inf,
    soft_nms_sigma: Operand = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """non_max_suppression's positions, and the scores. With a sigma, overlaps only lower scores.

    >>> boxes = [[0.0, 0, 1, 1], [0, 0, 1, 0.9]]
    >>> tf.image.non_max_suppression_with_scores(boxes, [0.5, 0.25], 2)[1].numpy().tolist()
    [0.5]
    """
    boxes, scores = (as_tensor(x, hint=float32, op=_SUPPRESS.name) for x in (boxes, scores))
    chosen, finals = _SUPPRESS(
        boxes,
        scores,
        *_floats(iou_threshold, score_threshold, soft_nms_sigma),
        most=max_output_size,
    )
    return chosen, finals


@dispatchable
def non_max_suppression(
    boxes: Operand,
    scores: Operand,
    max_output_size: Operand,
    iou_threshold: Operand = 0.5,
    score_threshold: Operand = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The positions of the best boxes, less those that overlap a better one by over the threshold.

    >>> boxes = [[0.0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3]]
    >>> tf.image.non_max_suppression(boxes, [0.5, 0.9, 0.1], 3).numpy().tolist()
    [1, 2]
    """
    return non_max_suppression_with_scores(
        boxes, scores, max_output_size, iou_threshold, score_threshold
    )[0]


class CombinedNonMaxSuppression(NamedTuple):
    """What combined_non_max_suppression returns."""

    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def _combined_rule(
    boxes: Value, scores: Value, *, most: Shape, pad_per_class: bool, **_: object
) -> list[Value]:
    (*rows, variants), (*scored, classes) = (
        boxes_shape(boxes, 4),
        rules.with_rank(scores.shape, 3, "scores"),
    )
    batch, __ = rules.merge(
        tuple(rows), tuple(scored), "the first two axes of `boxes` and `scores`"
    )
    if variants != 1 and is_known(variants) and rules.differ(variants, classes):
        raise ShapeError(
            f"`boxes` has {variants} boxes in each row, but needs one, or one for each of "
            f"{classes} classes."
        )
    each, total = most or rules.unknown_sizes(2)
    if any(is_known(n) and n < 1 for n in (each, total)):
        raise ShapeError(
            f"`max_output_size_per_class` is {each} and `max_total_size` {total}, but both must be "
            "positive."
        )
    found = batch, lesser_size(total, each * classes) if pad_per_class else total
    return [
        Value(float32, (*found, 4)),
        Value(float32, found),
        Value(float32, found),
        Value(int32, (batch,)),
    ]


def _combined_kernel(
    xp: Namespace,
    boxes: Array,
    scores: Array,
    overlap: Array,
    floor: Array,
    *,
    most: tuple[int, int],
    pad_per_class: bool,
    clip: bool,
) -> list[Array]:
    batch, _, classes = scores.shape
    room, boxes = (
        min(most[1], most[0] * classes) if pad_per_class else most[1],
        np.broadcast_to(boxes, (*scores.shape, 4)),
    )
    table, counts = np.zeros((batch, room, 6), np.float32), np.zeros(batch, np.int32)
    for image in range(batch):
        rows = [np.zeros((0, 6))]
        for label in np.flatnonzero((scores[image] > floor).any(0)):
            own = boxes[image, :, label]
            chosen, finals = _survivors(own, scores[image, :, label], min(most), overlap, floor)
            rows.append(np.column_stack([own[chosen], finals, np.full(len(chosen), label)]))
        found = np.concatenate(rows)
        counts[image] = min(len(found), room)
        table[image, : len(found)] = found[np.argsort(-found[:, 4], kind="stable")[:room]]
    return [
        table[..., :4].clip(0, 1) if clip else table[..., :4],
        table[..., 4],
        table[..., 5],
        counts,
    ]


_COMBINED = _suppression("combined_non_max_suppression", _combined_rule, _combined_kernel)


@dispatchable
def combined_non_max_suppression(
    boxes: Operand,
    scores: Operand,
    max_output_size_per_class: Operand,
    max_total_size: Operand,
    iou_threshold: Operand = 0.5,
    score_threshold: Operand = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> CombinedNonMaxSuppression:
    """non_max_suppression within each class of each image, and then the best of all, padded.

    >>> boxes, scores = tf.ones([2, 9, 1, 4]), tf.ones([2, 9, 3])
    >>> found = tf.image.combined_non_max_suppression(boxes, scores, 1, 5)
    >>> found.nmsed_boxes.shape, found.valid_detections.numpy().tolist()
    (TensorShape([2, 5, 4]), [3, 3])
    """
    operands = _floats(boxes, scores, iou_threshold, score_threshold)
    most = [max_output_size_per_class, max_total_size]
    return CombinedNonMaxSuppression(
        *_COMBINED(*operands, most=most, pad_per_class=bool(pad_per_class), clip=bool(clip_boxes))
    )
