"""Exporters of the ops on pictures, sound and sequences of labels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._ops.array.cast import in_32_bits
from tfmini._raw_ops.table import pulled_back
from tfmini._saved_model.export.random import seeds
from tfmini._saved_model.export.table import (
    Index,
    as_rows,
    complex_like,
    counting,
    export,
    exports,
    joined,
    moved,
    one,
    rank,
    raw,
    sizes,
    vector,
    with_rows,
)

# The op types that resize without a filter's kernel, and those of their gradients.
_RESIZES = {
    "bilinear": ("ResizeBilinear", "ResizeBilinearGrad"),
    "bicubic": ("ResizeBicubic", "ResizeBicubicGrad"),
    "nearest": ("ResizeNearestNeighbor", "ResizeNearestNeighborGrad"),
}
_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


def _int32(x: Any) -> Tensor:
    return tf.cast(x, tf.int32)


def _scaling(new: Tensor, x: Tensor, method: str, antialias: bool) -> tuple[list[Tensor], Any]:
    scale = tf.cast(new, tf.float32) / tf.cast(sizes(x)[1:3], tf.float32)
    attrs = {"kernel_type": _KERNELS.get(method, method), "antialias": antialias}
    return [scale, tf.zeros([2])], attrs


@exports("resize")
def _resize(images: Tensor, size: Index, keep_aspect: bool, method: str, antialias: bool) -> Tensor:
    x, new = images if images.shape.rank == 4 else as_rows(images, 3), _int32(vector(size))
    if keep_aspect:
        old = tf.cast(sizes(x)[1:3], tf.float32)
        new = _int32(tf.round(tf.reduce_min(tf.cast(new, tf.float32) / old) * old))
    if x.dtype is tf.uint64 and method != "nearest":
        x = tf.cast(x, tf.float32)
    if method == "area":
        y = raw.ResizeArea(x, new)
    elif method == "nearest" or (method in _RESIZES and not antialias):
        y = getattr(raw, _RESIZES[method][0])(x, new, half_pixel_centers=True)
    else:
        inputs, attrs = _scaling(new, x, method, antialias)
        y = raw.ScaleAndTranslate(x, new, *inputs, **attrs)
    return y if images.shape.rank == 4 else with_rows(y, images, 3)


@exports("resize_gradient")
def _resize_gradient(
    g: Tensor, images: Tensor, method: str, antialias: bool, **_: object
) -> Tensor:
    g, x = as_rows(g, 3), tf.cast(as_rows(images, 3), tf.float32)
    if method == "area":  # TensorFlow has no gradient. A resized unit matrix holds the weights.
        weights = [
            tf.image.resize(tf.eye(old)[..., None], [sizes(g)[axis], old], "area")[..., 0]
            for axis, old in ((1, sizes(x)[1]), (2, sizes(x)[2]))
        ]
        found = tf.einsum("bijc,ih,jw->bhwc", g, *weights)
    elif method == "nearest" or (method in _RESIZES and not antialias):
        like = tf.shape(x)[1:3] if method == "nearest" else x
        found = getattr(raw, _RESIZES[method][1])(g, like, half_pixel_centers=True)
    else:
        inputs, attrs = _scaling(sizes(g)[1:3], x, method, antialias)
        found = raw.ScaleAndTranslateGrad(g, x, *inputs, **attrs)
    return tf.reshape(found, sizes(images))


@exports("rot90")
def _rot90(x: Tensor, k: Index, way: int) -> Tensor:
    turns = [
        lambda: x,
        lambda: moved(tf.reverse(x, [-2]), -2, -3),
        lambda: tf.reverse(x, [-3, -2]),
        lambda: tf.reverse(moved(x, -2, -3), [-2]),
    ]
    count = way * one(k) % 4
    return tf.switch_case(_int32(count), turns) if isinstance(k, Tensor) else turns[count]()


@exports("fitted")
def _fitted(x: Tensor, value: Tensor, starts: Index, sizes: Index, last: int) -> Tensor:
    """`x`, moved along some axes to `starts`, and padded or cut to `sizes`."""
    shape, wanted = tf.shape(x, tf.int64), vector(sizes)
    others = [[rank(x) + last + 1 - tf.size(wanted, tf.int64), -1 - last]]
    start, size = tf.pad(vector(starts), others), tf.pad(wanted + 1, others) - 1
    size = tf.where(size < 0, shape, size)
    margins = tf.maximum(tf.stack([start, size - start - shape], 1), 0)
    return tf.slice(tf.pad(x, margins, constant_values=value), tf.maximum(-start, 0), size)


def _fourier(kind: str, count: int) -> Callable[..., Tensor]:
    """FFT, FFT2D, FFT3D, IFFT, IFFT2D, IFFT3D, RFFT, RFFT2D, RFFT3D, IRFFT, IRFFT2D or IRFFT3D."""
    return getattr(raw, kind + ("", "2D", "3D")[count - 1])


def _frame_places(count: object, length: object, step: Index) -> Tensor:
    return counting(count)[:, None] * one(step) + counting(length)


@exports("frame")
def _frame(x: Tensor, length: Index, step: Index) -> Tensor:
    count = tf.maximum((sizes(x)[-1] - one(length)) // one(step) + 1, 0)
    return tf.gather(x, _frame_places(count, one(length), step), axis=-1)


@exports("overlap_and_add")
def _overlap_and_add(x: Tensor, step: Index) -> Tensor:
    count, length = sizes(x)[-2], sizes(x)[-1]
    places, total = _frame_places(count, length, step), (count - 1) * one(step) + length
    return moved(tf.math.unsorted_segment_sum(moved(x, (-2, -1), (0, 1)), places, total), 0, -1)


@exports("ctc_loss")
def _ctc_loss(
    logs: Tensor, labels: Tensor, *lengths: Tensor, blank: int, merge: bool, floor: float
) -> Any:
    """States are the labels with a blank around each. A path stays, moves on, or skips one."""
    classes, states = sizes(logs)[2], counting(2 * sizes(labels)[1] + 1)
    letters = tf.pad(tf.clip_by_value(tf.cast(labels, tf.int64), 0, classes - 1), [[0, 0], [0, 1]])
    spelt = tf.where(states % 2 == 1, tf.gather(letters, states // 2, axis=1), blank % classes)
    skips = (states % 2 == 1) & (states > 1) & ((spelt != tf.roll(spelt, 2, 1)) | (not merge))
    moves = (states % 2 == 0) | merge, states > 0, skips
    label_length, logit_length = (tf.cast(each, tf.int64)[:, None] for each in lengths)
    left = 2 * label_length - states
    never = logs.dtype.min / 4  # the logarithm of 0, but with a gradient

    def loss(logs: Tensor) -> Tensor:
        def step(t: Tensor, alpha: Tensor) -> list[Tensor]:
            ways = [tf.where(ok, tf.roll(alpha, by, 1), never) for by, ok in enumerate(moves)]
            reached = tf.reduce_logsumexp(ways, 0) + tf.gather(logs[t], spelt, batch_dims=1)
            reached = tf.where(reached < never, never, reached)
            return [t + 1, tf.where(t < logit_length, reached, alpha)]

        start = tf.where(states == 0, tf.zeros_like(spelt, logs.dtype), never)
        frames, shapes = sizes(logs)[0], [tf.TensorShape([]), tf.TensorShape(None)]
        first = [tf.constant(0, tf.int64), start]
        _, alpha = tf.while_loop(lambda t, _: t < frames, step, first, shapes)
        ends = (left == 0) | (left == 1)
        fits = tf.reduce_any(ends & (alpha > never / 2), 1, True)
        unfinished = tf.where(fits | (left < 0), never, alpha + max(floor, never))
        total = tf.reduce_logsumexp(tf.where(ends, alpha, unfinished), 1)
        return -tf.where(total < never / 2, -math.inf, total)

    return [loss(logs), -pulled_back(loss, logs, tf.ones(sizes(logs)[1:2], logs.dtype))]


@exports("ctc_beam_search_decoder")
def _beam_search(logits: Tensor, lengths: Tensor, paths: int, width: int) -> Any:
    attrs = {"beam_width": width, "top_paths": paths, "merge_repeated": False}
    *parts, scores = raw.CTCBeamSearchDecoder(logits, lengths, **attrs)
    return [*zip(*parts), scores]


def _decoder(op_type: str) -> Callable[..., Tensor]:
    def exporter(
        contents: Tensor, channels: int, dtype: DType, frames: str, **attrs: object
    ) -> Tensor:
        if op_type == "DecodeJpeg":
            attrs["dct_method"] = "INTEGER_FAST" if attrs.pop("fast_dct") else "INTEGER_ACCURATE"
        else:
            attrs["dtype"] = dtype
        attrs |= {"expand_animations": frames == "all"} if op_type == "DecodeImage" else {}
        return getattr(raw, op_type)(contents, channels=channels, **attrs)

    return exporter


@exports("encode_jpeg")
def _encode_jpeg(image: Tensor, quality: Tensor, **options: Any) -> Tensor:
    if (known := tf.get_static_value(quality)) is None:
        return raw.EncodeJpegVariableQuality(image, quality)
    return raw.EncodeJpeg(
        image,
        quality=int(known),
        format=options["format"],
        progressive=options["progressive"],
        optimize_size=options["optimize"],
        chroma_downsampling=bool(options["subsampling"]),
        density_unit=("in", "cm")[options["unit"] - 1],
        x_density=options["dpi"][0],
        y_density=options["dpi"][1],
        xmp_metadata=options["xmp"],
    )


@exports("sample_distorted_bounding_box")
def _sampled_box(key: Tensor, *inputs: Tensor, **options: object) -> Any:
    attrs = {"aspect_ratio_range": options["aspects"], "area_range": options["shares"]}
    attrs["max_attempts"] = options["attempts"]
    attrs["use_image_if_no_bounding_boxes"] = options["use_image"]
    if given := seeds(key):
        return raw.SampleDistortedBoundingBoxV2(*inputs, **attrs, **given)
    return raw.StatelessSampleDistortedBoundingBox(*inputs, key[-2:], **attrs)


@exports("non_max_suppression")
def _suppress(boxes: Tensor, scores: Tensor, *limits: Tensor, most: Index) -> Any:
    boxes, scores = in_32_bits(boxes), in_32_bits(scores)
    thresholds = [tf.cast(each, boxes.dtype) for each in limits]
    return raw.NonMaxSuppressionV5(boxes, scores, one(most), *thresholds)


@exports("combined_non_max_suppression")
def _combined(
    boxes: Tensor, scores: Tensor, *limits: Tensor, most: Index, clip: bool, **pad: bool
) -> Any:
    counts = tf.unstack(vector(most), 2)
    return raw.CombinedNonMaxSuppression(boxes, scores, *counts, *limits, clip_boxes=clip, **pad)


@exports("candidate_sampler")
def _candidates(
    key: Tensor, classes: Tensor, count: int, limit: int, zipf: bool, **attrs: int
) -> Any:
    sampler = raw.LogUniformCandidateSampler if zipf else raw.UniformCandidateSampler
    attrs |= {"num_sampled": count, "range_max": limit, **(seeds(key) or {})}
    return sampler(tf.cast(classes, tf.int64), **attrs)


def _flat_rows(x: Tensor, ids: Tensor, **_: object) -> Tensor:
    return tf.reshape(x, joined([tf.size(ids)], sizes(x)[rank(ids) :]))


export(
    {
        "fft": lambda x, rank, inverse: _fourier("IFFT" if inverse else "FFT", rank)(x),
        "rfft": lambda x, rank: _fourier("RFFT", rank)(
            x, tf.shape(x)[-rank:], Tcomplex=complex_like(x)
        ),
        "irfft": lambda x, length, rank: _fourier("IRFFT", rank)(
            x, joined(sizes(x)[-rank:-1], vector(length)), Treal=x.dtype.real_dtype
        ),
        "crop_to_bounding_box_start random_crop_start": lambda offset, *_, **__: offset,
        "dynamic_partition_rows dynamic_stitch_rows": _flat_rows,
        "decode_webp": lambda x, channels, **_: raw.DecodeWebP(x, channels=channels),
        "decode_compressed": "DecodeCompressed",
        "serialize_many_sparse": "SerializeManySparse",
        "deserialize_many_sparse": "DeserializeManySparse",
        "fingerprint_rows": lambda x: raw.Fingerprint(x, "farmhash64"),
        "timestamp": "Timestamp",
        "draw_bounding_boxes": lambda *xs: raw.DrawBoundingBoxesV2(*map(in_32_bits, xs)),
        "ctc_greedy_decoder": lambda logits, lengths, paths, blank, merge: raw.CTCGreedyDecoder(
            logits, lengths, merge_repeated=merge, blank_index=blank
        ),
        "decode_image": _decoder("DecodeImage"),
        "decode_png": _decoder("DecodePng"),
        "decode_jpeg": _decoder("DecodeJpeg"),
        "decode_bmp": lambda contents, channels, **_: raw.DecodeBmp(contents, channels=channels),
        "decode_gif": lambda contents, **_: raw.DecodeGif(contents),
        "encode_png": "EncodePng",
        "extract_jpeg_shape": lambda contents, dtype: raw.ExtractJpegShape(contents),
        "decode_wav": lambda contents, samples, channels: raw.DecodeWav(
            contents, desired_channels=channels, desired_samples=samples
        ),
        "encode_wav": lambda audio, rate: raw.EncodeWav(audio, rate),
    }
)
