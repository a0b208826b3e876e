"""Connectionist temporal classification (Graves and others, 2006): its loss and two decoders.

A path has a class for each frame, and spells a label once its repeats and then its blanks are gone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, INDEX, int32, int64
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, UnimplementedError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Sizes, is_known
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops import runs
from tfmini._ops.arguments import fault_in
from tfmini._ops.array.cast import cast, in_32_bits
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.gather import as_indices, gather
from tfmini._ops.array.join import stack
from tfmini._ops.array.masks import where
from tfmini._ops.array.pad import pad
from tfmini._ops.array.scatter_nd import scatter_nd
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.cumulative import cumsum
from tfmini._ops.math.precision import widened
from tfmini._ops.math.reductions import reduce_logsumexp, reduce_sum
from tfmini._ops.math.sorting import argsort
from tfmini._ops.math.special import special
from tfmini._ops.nn.softmax import log_softmax
from tfmini._ops.sparse.tensor import SparseTensor, sparse_input

_LOG_ZERO = math.log(1e-307)  # what TensorFlow takes for the logarithm of an impossible end


def _frames_shape(logits: Value, lengths: Value, argument: str, blank: int = 0) -> Sizes:
    frames, batch, classes = rules.with_rank(logits.shape, 3, "logits")
    (count,) = rules.with_rank(lengths.shape, 1, argument)
    if is_known(classes) and not -classes <= blank < classes:
        raise ShapeError(f"`blank_index` is {blank}, but there are {classes} classes.")
    batch = rules.merge_size(batch, count, f"the batches of the logits and `{argument}`")
    return frames, batch, classes


def _find_bad_length(xp: Namespace, logits: Value, lengths: Array, **_: object) -> Fault:
    frames = logits.known_shape[0]
    why = f"must be from 0 to {frames}. Check which axis is time."
    return fault_in((lengths < 0) | (lengths > frames), "sequence_length", lengths, why)


def _loss_rule(
    logs: Value, labels: Value, label_length: Value, logit_length: Value, *, blank: int, **_: object
) -> list[Value]:
    frames, batch, classes = _frames_shape(logs, logit_length, "logit_length", blank)
    for argument, x, rank in (("labels", labels, 2), ("label_length", label_length, 1)):
        count = rules.with_rank(x.shape, rank, argument)[0]
        batch = rules.merge_size(batch, count, f"the batches of the logits and `{argument}`")
    return [Value(logs.dtype, (batch,)), Value(logs.dtype, (frames, batch, classes))]


def _find_bad_input(
    xp: Namespace, logs: Array, labels: Array, label_length: Array, logit_length: Array, **_: Any
) -> Fault:
    (frames, _, classes), longest = logs.shape, labels.shape[1]
    no_class = ((labels < 0) | (labels >= classes)) & (xp.arange(longest) < label_length[:, None])
    bad = no_class.any(1) | (label_length < 0) | (label_length > longest)
    return Fault(
        bad | (logit_length < 0) | (logit_length > frames),
        lambda at, spelt, seen: (
            f"sequence {at[0]} has `label_length` {spelt} and `logit_length` {seen}. These may "
            f"reach {longest} and {frames}, and its labels must be in [0, {classes}). Check "
            "`logits_time_major`."
        ),
        (label_length, logit_length),
    )


def _scan(
    xp: Namespace, step: Callable[..., Any], carry: Array, rows: Any, reverse: bool = False
) -> Any:
    if xp is not np:
        return jax.lax.scan(step, carry, rows, reverse=reverse)
    found = np.empty((len(rows[0]), *carry.shape), carry.dtype)
    for t in range(len(found))[:: -1 if reverse else 1]:
        carry, found[t] = step(carry, [each[t] for each in rows])
    return carry, found


def _loss_kernel(
    xp: Namespace, *arrays: Array, blank: int, merge: bool, floor: float
) -> list[Array]:
    """The loss, and each class's share of the paths at each frame. States are the labels with a
    blank around each; a path stays, moves on, or skips a blank between two different labels.
    Unless repeats `merge`, it stays only on a blank, and may skip any. A path that cannot get to
    the end has the log probability `floor` added.
    """
    logs, labels, label_length, logit_length = arrays
    frames, batch, classes = logs.shape
    count, never = 2 * labels.shape[1] + 1, logs.dtype.type(-np.inf)
    labels, states = xp.pad(xp.clip(labels, 0, classes - 1), [(0, 0), (0, 1)]), np.arange(count)
    spelt = xp.where(states % 2, labels[:, states // 2], blank % classes).astype(np.int32)
    skips = (states % 2 == 1) & ((spelt != xp.roll(spelt, 2, 1)) | (not merge))
    stays = (states % 2 == 0) | merge
    emitted = xp.take_along_axis(logs, spelt[None], 2)
    active = (xp.arange(frames)[:, None] < logit_length)[..., None]

    def moved(x: Array, by: int) -> Array:
        return xp.where((states >= by) & (states < count + by), xp.roll(x, by, 1), never)

    def forwards(alpha: Array, frame: Any) -> tuple[Array, Array]:
        near = xp.logaddexp(xp.where(stays, alpha, never), moved(alpha, 1))
        reached = xp.logaddexp(near, xp.where(skips, moved(alpha, 2), never))
        return (xp.where(frame[1], reached + frame[0], alpha),) * 2

    def backwards(beta: Array, frame: Any) -> tuple[Array, Array]:
        rest = beta + frame[0]
        near = xp.logaddexp(xp.where(stays, rest, never), moved(rest, -1))
        left = xp.logaddexp(near, moved(xp.where(skips, rest, never), -2))
        return xp.where(frame[1], left, beta), beta

    start = xp.broadcast_to(xp.where(states == 0, 0, never), (batch, count)).astype(logs.dtype)
    last, alphas = _scan(xp, forwards, start, (emitted, active))
    left = 2 * label_length[:, None].astype(np.int32) - states
    ends = (left == 0) | (left == 1)
    fits = (ends & (last > never)).any(1, keepdims=True)
    final = xp.where(ends, 0, xp.where(fits | (left < 0), never, floor)).astype(logs.dtype)
    likelihood = special(xp).logsumexp(last + final, 1)
    paths = alphas + _scan(xp, backwards, final, (emitted, active), reverse=True)[1]
    counted = active & (likelihood != never)[:, None]
    shares = xp.where(counted, special(xp).softmax(paths, axis=2), 0) if frames else paths
    totals, places = xp.zeros_like(logs), (xp.arange(batch)[:, None], spelt)
    if xp is not np:
        return [-likelihood, totals.at[:, *places].add(shares)]
    np.add.at(totals.transpose(1, 2, 0), places, shares.transpose(1, 2, 0))
    return [-likelihood, totals]


def _loss_pullback(gs: Any, results: Any, *_: object, **__: object) -> list[Tensor | None]:
    if gs[1] is not None:
        raise UnimplementedError("ctc_loss: there is no second derivative.")
    return [-gs[0][:, None] * results[1], None, None, None]


_LOSS = Op(
    "ctc_loss",
    {"logits": FLOAT, "labels": INDEX, "label_length": INDEX, "logit_length": INDEX},
    _loss_rule,
    _loss_kernel,
    pullback=_loss_pullback,
    check=Check((1, 2, 3), _find_bad_input),
    costly=True,
)


def _time_major(logits: Tensor, already: bool) -> Tensor:
    wide = in_32_bits(logits)
    return wide if already else MOVE_AXES(wide, source=(0,), destination=(1,))


def _packed(labels: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """Each row with what is `kept` first, and where that is now."""
    order = argsort(cast(~kept, int32))
    return gather(labels, order, batch_dims=1), gather(kept, order, batch_dims=1)


def sparse_ctc_loss(
    labels: SparseTensor,
    inputs: Operand,
    sequence_length: Operand,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    blank: int | None = None,
) -> Tensor:
    """TensorFlow's op CTCLoss. Without a `blank`, that is the last class, and may pad a label."""
    op = "ctc_loss"
    logits = as_tensor(inputs, op=op, argument="logits")
    x = _time_major(ensure_shape(logits, [None] * 3), time_major)
    frames = cast(as_indices(sequence_length, op, "logit_length"), int64)
    batch, classes = runs.length(x, axis=1), runs.length(x, axis=2)
    rows, sizes = runs.counting(batch), stack([batch, sparse_input(labels, op).dense_shape[1]])
    values = cast(as_indices(labels.values, op, "labels"), int64)
    count = runs.tally(labels.indices[:, 0], batch)
    runs.require(count > 0, f"{op}: sparse label {{}} is empty. Only a dense one may be.", rows)
    present = scatter_nd(labels.indices, ones_like(values), sizes) > 0
    spelt, kept = _packed(scatter_nd(labels.indices, values, sizes), present)
    if blank is None:
        padding = kept & (spelt >= classes - 1)
        kept &= ~padding
        inside = kept & (cumsum(cast(padding, int32), 1) > 0)
        runs.require(~inside, f"{op}: label {{}} goes on after a blank. Remove it.", rows[:, None])
    else:
        problem = f"{op}: `labels` holds {{}}, which is the blank. Check `blank_index`."
        runs.require(values != (blank + classes if blank < 0 else blank), problem, values)
    if preprocess_collapse_repeated:
        earlier = pad(spelt, [[0, 0], [1, 0]], constant_values=int64.min)[:, :-1]
        spelt, kept = _packed(spelt, kept & (spelt != earlier))
    length = reduce_sum(cast(kept, int64), 1)
    attrs = {"blank": -1 if blank is None else blank, "merge": bool(ctc_merge_repeated)}
    loss = _LOSS(log_softmax(x), spelt, length, frames, floor=-math.inf, **attrs)[0]
    # Where no path spells the label, TensorFlow's gradient is still the softmax of each frame.
    active = runs.counting(runs.length(x))[:, None] < frames
    totals = reduce_sum(where(active, reduce_logsumexp(x, 2), 0), 0)
    loss = cast(where(loss == math.inf, totals + math.inf, loss), logits.dtype)
    if ignore_longer_outputs_than_inputs:
        return where(count <= frames, loss, 0)
    problem = f"{op}: a label of {{}} classes cannot fit its {{}} frames. Check `logit_length`."
    runs.require(count <= frames, problem, count, frames)
    return loss


@dispatchable
def ctc_loss(
    labels: Operand | SparseTensor,
    logits: Operand,
    label_length: Operand | None,
    logit_length: Operand,
    logits_time_major: bool = True,
    unique: object = None,
    blank_index: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Minus the log probability of all the paths that spell each label.

    A sparse label must have from one class to as many as it has frames, and costs infinity if there
    is no room for a blank between its repeats. A dense label that does not fit costs about 707.
    `unique` is a hint to TensorFlow's kernels, and changes no result.

    >>> round(float(tf.nn.ctc_loss([[1]], tf.zeros([2, 1, 2]), [1], [2])[0]), 4)
    0.2877
    """
    blank = 0 if blank_index is None else static_int(blank_index, "ctc_loss", "blank_index")
    if isinstance(labels, SparseTensor):
        if blank_index is None:
            raise ArgumentError("ctc_loss: sparse `labels` need a `blank_index`, such as -1.")
        return sparse_ctc_loss(
            labels, logits, logit_length, time_major=logits_time_major, blank=blank
        )
    x = as_tensor(logits, op="ctc_loss", argument="logits")
    logs = log_softmax(_time_major(x, logits_time_major))
    operands = logs, as_indices(labels, "ctc_loss", "labels"), label_length, logit_length
    loss, _ = _LOSS(*operands, blank=blank, merge=True, floor=_LOG_ZERO)
    return cast(loss, x.dtype)


def _decoder(name: str, decode: Callable[..., list[tuple[Sequence[int], float]]]) -> Op:
    """`decode(frames)` gives `paths` labels with their scores. Each rank becomes a SparseTensor."""

    def rule(
        logits: Value, lengths: Value, *, paths: int, blank: int = -1, **_: object
    ) -> list[Value]:
        batch = _frames_shape(logits, lengths, "sequence_length", blank)[1]
        counts = rules.unknown_sizes(paths)
        parts = [Value(int64, sizes) for n in counts for sizes in ((n, 2), (n,), (2,))]
        return [*parts, Value(logits.dtype, (batch, paths))]

    def kernel(
        xp: Namespace, logits: Array, lengths: Array, *, paths: int, **attrs: object
    ) -> list[Array]:
        found = [decode(widened(logits[:n, i]), paths, **attrs) for i, n in enumerate(lengths)]
        parts = []
        for rank in range(paths):
            labels = [each[rank][0] for each in found]
            places = [(row, at) for row, label in enumerate(labels) for at in range(len(label))]
            sizes = len(labels), max(map(len, labels), default=0)
            parts += [np.reshape(places, (-1, 2)), np.concatenate([[], *labels]), np.array(sizes)]
        return [*parts, np.reshape([score for each in found for _, score in each], (-1, paths))]

    operands = {"inputs": FLOAT, "sequence_length": INDEX}
    return Op(name, operands, rule, kernel, check=Check((1,), _find_bad_length), runs_on="host")


def _greedy(
    frames: Array, paths: int, *, blank: int, merge: bool
) -> list[tuple[Sequence[int], float]]:
    best = frames.argmax(1)
    kept = (best != blank % frames.shape[1]) & ((np.diff(best, prepend=-1) != 0) | (not merge))
    return [(best[kept], -frames.max(1).sum())]


def _beam_search(frames: Array, paths: int, *, width: int) -> list[tuple[Sequence[int], float]]:
    """Each prefix has two log probabilities: of its paths that end in a blank, and of the others.

    Prefixes are nodes of a tree, so that a step does not take longer as they grow.
    """
    if not np.isfinite(frames.max(1)).all():
        raise InvalidArgumentError(
            "ctc_beam_search_decoder: a frame of `inputs` holds NaN or +inf, or only -inf, so it "
            "gives no probabilities. Look for an overflow in the model."
        )
    nodes, classes = {(-1, -1): 0}, frames.shape[1] - 1
    beam, by_blank, by_label = [(-1, -1)], np.zeros(1), np.full(1, -np.inf)
    for frame in frames - np.logaddexp.reduce(frames, 1, keepdims=True):
        totals, lasts = np.logaddexp(by_blank, by_label), np.array([label for _, label in beam])
        repeats = lasts[:, None] == np.arange(classes)
        longer = np.where(repeats, by_blank[:, None], totals[:, None]) + frame[:-1]
        by_blank, by_label = totals + frame[-1], by_label + frame[lasts]
        places = {nodes[prefix]: place for place, prefix in enumerate(beam)}
        for place, (parent, label) in enumerate(beam):
            if parent in places:
                by_label[place] = np.logaddexp(by_label[place], longer[places[parent], label])
                longer[places[parent], label] = -np.inf
        by_blank = np.append(by_blank, np.full(longer.size, -np.inf))
        by_label = np.append(by_label, longer)
        totals = np.logaddexp(by_blank, by_label)
        best = np.argsort(-totals, kind="stable")[: min(width, np.count_nonzero(totals > -np.inf))]
        grown = [divmod(at - len(beam), classes or 1) for at in best.tolist()]
        beam = [
            beam[at] if row < 0 else (nodes[beam[row]], label)
            for at, (row, label) in zip(best, grown)
        ]
        for prefix in beam:
            nodes.setdefault(prefix, len(nodes))
        by_blank, by_label = by_blank[best], by_label[best]
    if len(beam) < paths:
        raise InvalidArgumentError(
            f"ctc_beam_search_decoder: `top_paths` is {paths}, but {len(frames)} frames spell only "
            f"{len(beam)} labels."
        )
    tree = list(nodes)

    def spelt(parent: int, label: int) -> list[int]:
        labels = []
        while parent >= 0:
            labels.append(label)
            parent, label = tree[parent]
        return labels[::-1]

    scores = np.logaddexp(by_blank, by_label)
    return [(spelt(*prefix), score) for prefix, score in zip(beam[:paths], scores)]


_GREEDY = _decoder("ctc_greedy_decoder", _greedy)
_BEAM = _decoder("ctc_beam_search_decoder", _beam_search)


def _decoded(results: list[Tensor]) -> tuple[list[SparseTensor], Tensor]:
    *parts, scores = results
    return [SparseTensor(*parts[at : at + 3]) for at in range(0, len(parts), 3)], scores


@dispatchable
def ctc_greedy_decoder(
    inputs: Operand,
    sequence_length: Operand,
    merge_repeated: bool = True,
    blank_index: int | None = None,
) -> tuple[list[SparseTensor], Tensor]:
    """The label that each frame's best class spells, and minus the sum of those logits.

    >>> (labels,), _ = tf.nn.ctc_greedy_decoder(tf.one_hot([[1], [1], [2], [1]], 3), [4])
    >>> labels.values.numpy().tolist()
    [1, 1]
    """
    blank = -1 if blank_index is None else static_int(blank_index, _GREEDY.name, "blank_index")
    found = _GREEDY(inputs, sequence_length, paths=1, blank=blank, merge=bool(merge_repeated))
    return _decoded(found)


@dispatchable
def ctc_beam_search_decoder(
    inputs: Operand, sequence_length: Operand, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest labels that a beam search finds, and their log probabilities. Blank is last.

    >>> (labels,), _ = tf.nn.ctc_beam_search_decoder(9 * tf.one_hot([[1], [2], [0]], 3), [3])
    >>> labels.values.numpy().tolist()
    [1, 0]
    """
    width = static_int(beam_width, _BEAM.name, "beam_width")
    paths = static_int(top_paths, _BEAM.name, "top_paths")
    if not 1 <= paths <= width:
        raise ArgumentError(
            f"{_BEAM.name}: `top_paths` is {paths}, but must be from 1 to `beam_width`, {width}."
        )
    return _decoded(_BEAM(inputs, sequence_length, paths=paths, width=width))
