"""Op types of pictures, sound and sequences of labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Tensor
from tfmini._ops.nn.ctc import sparse_ctc_loss
from tfmini._raw_ops.random import op_seed
from tfmini._raw_ops.sparse import parts
from tfmini._raw_ops.table import by_name, pulled_back, raw_op, raw_ops

_METHODS = {"triangle": "bilinear", "keyscubic": "bicubic"}


def _from_corners(x: Tensor, size: Tensor, method: str, aligned: bool) -> Tensor:
    """TensorFlow 1's resizing, which takes a pixel's corner for its place."""
    for axis in (1, 2):
        old, new = (tf.cast(n, tf.float32) for n in (tf.shape(x)[axis], size[axis - 1]))
        at = tf.cast(tf.range(size[axis - 1]), tf.float32) * tf.where(
            aligned & (new > 1), (old - 1) / (new - 1), old / new
        )
        low = tf.floor(at + 0.5 * (aligned and method == "nearest"))
        a, b = (
            tf.gather(x, tf.cast(tf.minimum(n, old - 1), tf.int32), axis=axis)
            for n in (low, low + 1)
        )
        share = tf.reshape(at - low, [-1, *[1] * (3 - axis)])
        x = (
            a
            if method == "nearest"
            else tf.cast(a, tf.float32) * (1 - share) + tf.cast(b, tf.float32) * share
        )
    return x


def _resize(method: str) -> Callable[..., Tensor]:
    def function(x: Tensor, size: Tensor, align_corners: bool, half_pixel_centers: bool) -> Tensor:
        if half_pixel_centers:
            return tf.image.resize(x, size, method)
        if method == "bicubic":
            raise UnimplementedError("tfmini has ResizeBicubic only with half_pixel_centers.")
        return _from_corners(x, size, method, align_corners)

    return function


def _resize_gradient(method: str) -> Callable[..., Tensor]:
    def function(g: Tensor, like: Tensor, align_corners: bool, half_pixel_centers: bool) -> Tensor:
        shape = tf.shape(g)
        old = tf.zeros(
            [shape[0], like[0], like[1], shape[3]] if method == "nearest" else tf.shape(like),
            g.dtype,
        )
        return pulled_back(
            lambda x: _resize(method)(x, shape[1:3], align_corners, half_pixel_centers), old, g
        )

    return function


@raw_op("ScaleAndTranslate")
def _scaled(
    x: Tensor, size: Tensor, scale: Tensor, shift: Tensor, kernel_type: str, antialias: bool
) -> Tensor:
    fits = abs(scale * tf.cast(tf.shape(x)[1:3], tf.float32) - tf.cast(size, tf.float32)) < 0.01
    tf.Assert(
        tf.reduce_all(fits & (shift == 0)),
        ["tfmini has ScaleAndTranslate only as tf.image.resize uses it."],
    )
    return tf.image.resize(x, size, _METHODS.get(kernel_type, kernel_type), antialias=antialias)


@raw_op("NonMaxSuppressionV5")
def _suppressed(
    boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor, pad_to_max_output_size: bool
) -> Any:
    iou, least, sigma = limits
    found = tf.image.non_max_suppression_with_scores(boxes, scores, most, iou, least, sigma)
    count = tf.size(found[0])
    return [tf.pad(x, [[0, most - count]]) if pad_to_max_output_size else x for x in found], count


@raw_op("CTCLoss")
def _ctc_loss(
    logits: Tensor,
    indices: Tensor,
    values: Tensor,
    lengths: Tensor,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> list[Tensor]:
    labels = tf.SparseTensor(indices, values, tf.maximum(tf.reduce_max(indices, 0), 0) + 1)
    flags = preprocess_collapse_repeated, ctc_merge_repeated, ignore_longer_outputs_than_inputs

    def loss(x: Tensor) -> Tensor:
        return sparse_ctc_loss(labels, x, lengths, *flags)

    return [loss(logits), pulled_back(loss, logits, tf.ones_like(lengths, logits.dtype))]


@raw_op("CTCBeamSearchDecoder")
def _beam_search(
    logits: Tensor, lengths: Tensor, beam_width: int, top_paths: int, merge_repeated: bool
) -> Any:
    if merge_repeated:
        raise UnimplementedError("tfmini has CTCBeamSearchDecoder only without merge_repeated.")
    paths, scores = tf.nn.ctc_beam_search_decoder(logits, lengths, beam_width, top_paths)
    return [*zip(*map(parts, paths)), scores]


@raw_op("CTCGreedyDecoder")
def _greedy(logits: Tensor, lengths: Tensor, merge_repeated: bool, blank_index: int) -> Any:
    (path,), scores = tf.nn.ctc_greedy_decoder(logits, lengths, merge_repeated, blank_index)
    return [parts(path), scores]


@raw_op("ComputeAccidentalHits")
def _hits(true: Tensor, sampled: Tensor, num_true: int) -> Any:
    found = tf.where(true[:, :, None] == sampled)
    return found[:, 0], found[:, 2], tf.fill(tf.shape(found)[:1], tf.float32.min)


@raw_op("SampleDistortedBoundingBoxV2")
def _sampled_box(
    size: Tensor, boxes: Tensor, covered: Tensor, seed: int, seed2: int, T: DType, **attrs: Any
) -> Any:
    return tf.image.sample_distorted_bounding_box(
        size, boxes, op_seed(seed, seed2) or 0, covered, **attrs
    )


raw_ops(
    {
        "ResizeBilinear": _resize("bilinear"),
        "ResizeBicubic": _resize("bicubic"),
        "ResizeNearestNeighbor": _resize("nearest"),
        "ResizeArea": lambda x, size: tf.image.resize(x, size, "area"),
        "ResizeBilinearGrad": _resize_gradient("bilinear"),
        "ResizeBicubicGrad": _resize_gradient("bicubic"),
        "ResizeNearestNeighborGrad": _resize_gradient("nearest"),
        "RGBToHSV": "image.rgb_to_hsv",
        "HSVToRGB": "image.hsv_to_rgb",
        "AdjustContrastv2": "image.adjust_contrast",
        **by_name("image", "AdjustHue AdjustSaturation CropAndResize CombinedNonMaxSuppression"),
        "ExtractImagePatches": "image.extract_patches ksizes=sizes",
        "DrawBoundingBoxesV2": "image.draw_bounding_boxes",
        "NonMaxSuppressionV3": "image.non_max_suppression",
        "LogUniformCandidateSampler": lambda classes, seed, seed2, **attrs: (
            tf.random.log_uniform_candidate_sampler(classes, seed=op_seed(seed, seed2), **attrs)
        ),
        **by_name("io", "DecodeImage DecodePng DecodeJpeg DecodeGif DecodeBmp DecodeAndCropJpeg"),
        **by_name("io", "EncodePng EncodeJpeg ExtractJpegShape"),
        "EncodeJpegVariableQuality": lambda x, quality: tf.io.encode_jpeg(x, quality=quality),
        **by_name("audio", "DecodeWav EncodeWav"),
    }
)
