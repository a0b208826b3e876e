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
from tfmini._core.errors import ShapeError, must_be
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, is_known, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in, fault_in
from tfmini._ops.image.boxes import EACH_FLOAT, boxes_shape
from tfmini._ops.math.elementwise import lesser_size
from tfmini._ops.math.precision import widened


def _survivors(
    boxes: Array, scores: Array, most: int, overlap: float, floor: float, sigma: float | None = None
) -> tuple[Array, Array]:
    """The best box, then the best of those that it leaves, and so on; and their scores.

    As in TensorFlow, with a `sigma` of 0 an overlap of NaN lowers a score to 0.
    """
    alive = np.flatnonzero(scores > floor)
    boxes, scores = widened(boxes)[alive].T, widened(scores)[alive]
    start, end = boxes[:2], boxes[2:]
    low, high = np.where(end < start, end, start), np.where(start < end, end, start)
    table = np.concatenate([low, high, (high - low).prod(0)[None]])
    is_finite = np.isfinite(table[4] * 2).all()
    chosen: list[int] = []
    finals = []
    while len(alive) and len(chosen) < most:
        best = scores.argmax()
        chosen.append(alive[best])
        finals.append(scores[best])
        box = table[:, best, None]
        sides = np.minimum(table[2:4], box[2:4]) - np.maximum(table[:2], box[:2])
        shared = np.maximum(sides, 0).prod(0)
        share = np.where(shared > 0, shared / (table[4] + box[4] - shared), 0)
        if not is_finite:
            share = shared / (table[4] + box[4] - shared)
            share[(table[4] <= 0) | (box[4] <= 0)] = 0
            if sigma == 0:
                scores = np.where(np.isnan(share), np.minimum(scores, 0), scores)
                share[np.isnan(share) & (floor >= 0)] = np.inf
        if sigma:
            scores = scores * np.exp(-0.5 / sigma * share**2)
        kept = scores > floor if sigma else ~(share > overlap)
        kept[best] = False
        alive, scores, table = alive[kept], scores[kept], table[:, kept]
    return np.array(chosen, np.int64), np.array(finals, scores.dtype)


def _find_bad_threshold(
    xp: Namespace, boxes: Value, scores: Value, overlap: Array, *_: Value, **__: object
) -> Fault:
    bad = ~((overlap >= 0) & (overlap <= 1))
    return fault_in(bad, "iou_threshold", overlap, "must be from 0 to 1.")


def _suppression(name: str, rule: Callable[..., list[Value]], kernel: Callable[..., object]) -> Op:
    def full_rule(boxes: Value, scores: Value, *thresholds: Value, **attrs: object) -> list[Value]:
        for each in thresholds:
            rules.with_rank(each.shape, 0, "threshold")
        return rule(boxes, scores, **attrs)

    operands = {"boxes": FLOAT, "scores": FLOAT, "*thresholds": EACH_FLOAT}
    check = Check((2,), _find_bad_threshold)
    return Op(name, operands, full_rule, kernel, indices=("most",), check=check, runs_on="host")


def _suppress_rule(boxes: Value, scores: Value, *, most: Shape) -> list[Value]:
    count_in(most, "max_output_size")
    scored = rules.with_rank(scores.shape, 1, "scores")
    rules.merge(boxes_shape(boxes, 2), scored, "the rows of `boxes` and `scores`")
    count = (unknown(),)
    return [Value(int32, count), Value(scores.dtype, count)]


def _suppress_kernel(xp: Namespace, *arrays: Array, most: tuple[int]) -> list[Array]:
    boxes, scores, overlap, floor, sigma = arrays
    if sigma < 0:
        raise must_be("non_max_suppression", "soft_nms_sigma", float(sigma), "0 or more")
    return list(_survivors(boxes, scores, most[0], overlap, floor, sigma))


_SUPPRESS = _suppression("non_max_suppression", _suppress_rule, _suppress_kernel)


def _floats(*operands: Operand) -> list[Tensor]:
    names = "boxes", "scores", "iou_threshold", "score_threshold", "soft_nms_sigma"
    return [
        as_tensor(x, hint=float32, op=_SUPPRESS.name, argument=k) for k, x in zip(names, operands)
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
    operands = _floats(boxes, scores, iou_threshold, score_threshold, soft_nms_sigma)
    chosen, finals = _SUPPRESS(*operands, most=max_output_size)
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
    operands = _floats(boxes, scores, iou_threshold, score_threshold, 0.0)
    return _SUPPRESS(*operands, most=max_output_size)[0]


class CombinedNonMaxSuppression(NamedTuple):
    """What combined_non_max_suppression returns."""

    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def _combined_rule(
    boxes: Value, scores: Value, *, most: Shape, pad_per_class: bool, **_: object
) -> list[Value]:
    boxed, scored = boxes_shape(boxes, 4), rules.with_rank(scores.shape, 3, "scores")
    batch, __ = rules.merge(boxed[:2], scored[:2], "the first two axes of `boxes` and `scores`")
    variants, classes = boxed[2], scored[2]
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
    floats = [Value(float32, sizes) for sizes in ((*found, 4), found, found)]
    return [*floats, Value(int32, (batch,))]


def _combined_kernel(
    xp: Namespace, *arrays: Array, most: tuple[int, int], pad_per_class: bool, clip: bool
) -> list[Array]:
    boxes, scores, overlap, floor = arrays
    batch, _, classes = scores.shape
    room = min(most[1], most[0] * classes) if pad_per_class else most[1]
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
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
    corners = table[..., :4].clip(0, 1) if clip else table[..., :4]
    return [corners, table[..., 4], table[..., 5], counts]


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
