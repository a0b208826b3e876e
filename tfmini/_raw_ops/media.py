"""Op types of pictures, sound and sequences of labels."""

from __future__ import annotations

import functools
from typing import Any

import tfmini as tf
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Tensor
from tfmini._ops.image.projective import projective_transform
from tfmini._ops.nn.ctc import sparse_ctc_loss
from tfmini._raw_ops.table import by_name, pulled_back, raw_op, raw_ops

_METHODS = {"triangle": "bilinear", "keyscubic": "bicubic"}


def _resized(
    method: str, x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    if half_pixel_centers:
        return tf.image.resize(x, size, method)
    if method == "bicubic":
        raise UnimplementedError("tfmini has ResizeBicubic only with half_pixel_centers.")
    for axis in (1, 2):  # TensorFlow 1's resizing takes a pixel's corner for its place
        old, new = (tf.cast(n, tf.float32) for n in (tf.shape(x)[axis], size[axis - 1]))
        step = tf.where(align_corners & (new > 1), (old - 1) / (new - 1), old / new)
        at = tf.cast(tf.range(size[axis - 1]), tf.float32) * step
        low = tf.floor(at + 0.5 * (align_corners and method == "nearest"))
        rows = [tf.cast(tf.minimum(n, old - 1), tf.int32) for n in (low, low + 1)]
        x, following = (tf.gather(x, each, axis=axis) for each in rows)
        if method != "nearest":
            share = tf.reshape(at - low, [-1, *[1] * (3 - axis)])
            x = tf.cast(x, tf.float32) * (1 - share) + tf.cast(following, tf.float32) * share
    return x


def _resized_back(method: str, g: Tensor, like: Tensor, **attrs: Any) -> Tensor:
    shape = tf.shape(g)
    old = [shape[0], like[0], like[1], shape[3]] if method == "nearest" else tf.shape(like)
    resized = functools.partial(_resized, method, size=shape[1:3], **attrs)
    return pulled_back(resized, tf.zeros(old, g.dtype), g)


for _name in ("Bilinear", "Bicubic", "NearestNeighbor"):
    _method = _name.removesuffix("Neighbor").lower()
    raw_op(f"Resize{_name}")(functools.partial(_resized, _method))
    raw_op(f"Resize{_name}Grad")(functools.partial(_resized_back, _method))


@raw_op("ScaleAndTranslate")
def _scaled(
    x: Tensor, size: Tensor, scale: Tensor, shift: Tensor, kernel_type: str, antialias: bool
) -> Tensor:
    fits = abs(scale * tf.cast(tf.shape(x)[1:3], tf.float32) - tf.cast(size, tf.float32)) < 0.01
    lacking = "tfmini has ScaleAndTranslate only as tf.image.resize uses it."
    tf.Assert(tf.reduce_all(fits & (shift == 0)), [lacking])
    return tf.image.resize(x, size, _METHODS.get(kernel_type, kernel_type), antialias=antialias)


@raw_op("NonMaxSuppressionV5")
def _suppressed(*inputs: Any, pad_to_max_output_size: bool) -> Any:
    found = tf.image.non_max_suppression_with_scores(*inputs)
    count, most = tf.size(found[0]), inputs[2]
    return [tf.pad(x, [[0, most - count]]) if pad_to_max_output_size else x for x in found], count


@raw_op("CTCLoss")
def _ctc_loss(logits: Tensor, at: Tensor, values: Tensor, lengths: Tensor, **flags: Any) -> Any:
    labels = tf.SparseTensor(at, values, tf.maximum(tf.reduce_max(at, 0), 0) + 1)
    loss: Any = functools.partial(sparse_ctc_loss, labels, sequence_length=lengths, **flags)
    return [loss(logits), pulled_back(loss, logits, tf.ones_like(lengths, logits.dtype))]


@raw_op("CTCBeamSearchDecoder")
def _beam_search(logits: Tensor, lengths: Tensor, merge_repeated: bool, **attrs: int) -> Any:
    if merge_repeated:
        raise UnimplementedError("tfmini has CTCBeamSearchDecoder only without merge_repeated.")
    return tf.nn.ctc_beam_search_decoder(logits, lengths, **attrs)


@raw_op("ComputeAccidentalHits")
def _hits(true: Tensor, sampled: Tensor, num_true: int) -> Any:
    found = tf.where(true[:, :, None] == sampled)
    return found[:, 0], found[:, 2], tf.fill(tf.shape(found)[:1], tf.float32.min)


@raw_op("SampleDistortedBoundingBoxV2")
def _sampled_box(size: Tensor, boxes: Tensor, part: Tensor, seed: int | None, **attrs: Any) -> Any:
    return tf.image.sample_distorted_bounding_box(size, boxes, seed or 0, part, **attrs)


@raw_op("StatelessSampleDistortedBoundingBox")
def _stateless_box(size: Tensor, boxes: Tensor, part: Tensor, seed: Tensor, **attrs: Any) -> Any:
    return tf.image.stateless_sample_distorted_bounding_box(size, boxes, seed, part, **attrs)


@raw_op("ExtractGlimpseV2")
def _glimpse(*inputs: Any, noise: str, uniform_noise: bool, **attrs: Any) -> Tensor:
    attrs["noise"] = noise or ("uniform" if uniform_noise else "gaussian")
    return tf.image.extract_glimpse(*inputs, **attrs)


by_name("image", "AdjustHue AdjustSaturation CropAndResize CombinedNonMaxSuppression")
by_name("io", "DecodeImage DecodePng DecodeJpeg DecodeGif DecodeBmp DecodeAndCropJpeg")
by_name("io", "EncodePng EncodeJpeg ExtractJpegShape")
by_name("audio", "DecodeWav EncodeWav")
raw_ops(
    {
        "ResizeArea": lambda x, size: tf.image.resize(x, size, "area"),
        "RGBToHSV": "image.rgb_to_hsv",
        "HSVToRGB": "image.hsv_to_rgb",
        "AdjustContrastv2": "image.adjust_contrast",
        "ExtractImagePatches": "image.extract_patches ksizes=sizes",
        "ImageProjectiveTransformV3": projective_transform,
        "DrawBoundingBoxesV2": "image.draw_bounding_boxes",
        "NonMaxSuppressionV2 NonMaxSuppressionV3": "image.non_max_suppression",
        "CTCGreedyDecoder": "nn.ctc_greedy_decoder",
        "DecodeWebP": "io.decode_webp",
        "EncodeJpegVariableQuality": lambda x, quality: tf.io.encode_jpeg(x, quality=quality),
    }
)
