"""The kinds of summary, as TensorBoard's dashboards read them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, float32, float64, int64, string, uint8
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError
from tfmini._core.tensor import Operand, Tensor
from tfmini._io import wav
from tfmini._io.image_files import encoded
from tfmini._io.messages import message
from tfmini._ops.arguments import one_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.image.images import convert_image_dtype
from tfmini._tensorboard.events import record, summary_scope

_PLUGINS = {"scalar": "scalars", "histogram": "histograms", "image": "images"}
_WAV = b"\x10\x0b"  # an AudioPluginData whose encoding is WAV


def _summary(
    kind: str,
    name: str,
    operands: Callable[[], list[Tensor]],
    encode: Callable[..., np.ndarray],
    step: object,
    description: str | None,
) -> Tensor:
    def metadata() -> bytes:
        plugin = {"plugin_name": _PLUGINS.get(kind, kind), "content": _WAV * (kind == "audio")}
        made = message("summary.SummaryMetadata")
        return made(plugin_data=plugin, summary_description=description).SerializeToString()

    with summary_scope(name, f"{kind}_summary") as (tag, _):
        return record(tag, operands, encode, step, metadata)


def _operand(op: str, value: Operand, dtype: DType | None, rank: int | None, name: str) -> Tensor:
    tensor = as_tensor(value, hint=dtype, op=f"summary.{op}", argument=name)
    if (tensor.dtype is string) != (dtype is string):
        wanted = "strings. Use tf.strings.as_string" if dtype is string else "numbers"
        raise ArgumentError(f"summary.{op}: `{name}` is {tensor.dtype.name}, not {wanted}.")
    if rank is not None and tensor.shape.rank is None:
        tensor = ensure_shape(tensor, [None] * rank)
    if rank not in (None, tensor.shape.rank):
        raise ShapeError(
            f"summary.{op}: `{name}` has shape {tensor.shape}, but must have rank {rank}. "
            + ("The first axis counts the examples." if rank else "Use tf.reduce_mean.")
        )
    return tensor if dtype is None else cast(tensor, dtype)


def _first(op: str, data: Tensor, max_outputs: Operand) -> Tensor:
    if isinstance(max_outputs, int) and max_outputs < 0:
        raise InvalidArgumentError(f"summary.{op}: `max_outputs` is {max_outputs}, below 0.")
    return data[:max_outputs]


def scalar(name: str, data: Operand, step: object = None, description: str | None = None) -> Tensor:
    """Write one number, and say whether it was written.

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     _ = tf.summary.scalar("loss", 0.5, step=1)
    """

    def operands() -> list[Tensor]:
        return [_operand("scalar", data, float32, 0, "data")]

    return _summary("scalar", name, operands, np.asarray, step, description)


def _buckets(data: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Each row is a left edge, a right edge and a count."""
    rows = np.zeros((max(int(count), 0), 3))
    if not rows.size or not (data := data[np.isfinite(data)]).size:
        return rows
    low, high = data.min(), data.max()
    edges = np.linspace(low, high, len(rows) + 1)
    width = high / len(rows) - low / len(rows)
    at = (data - low) // width if width else np.full(data.shape, len(rows))
    counts = np.bincount(np.minimum(at, len(rows) - 1).astype(np.intp), minlength=len(rows))
    return np.stack([edges[:-1], edges[1:], counts], 1)


def histogram(
    name: str,
    data: Operand,
    step: object = None,
    buckets: Operand | None = None,
    description: str | None = None,
) -> Tensor:
    """Write how the finite values of a tensor fall into equal buckets, 30 by default.

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     _ = tf.summary.histogram("weights", tf.random.normal([100]), step=1)
    """

    def operands() -> list[Tensor]:
        count = _operand("histogram", 30 if buckets is None else buckets, int64, 0, "buckets")
        return [_operand("histogram", data, float64, None, "data"), count]

    return _summary("histogram", name, operands, _buckets, step, description)


def _check_images(shape: Any) -> None:
    if 0 in shape[1:3] or shape[3] not in (None, 1, 2, 3, 4):
        raise ShapeError(f"summary.image: `data` of shape {shape} needs 1 to 4 channels.")


def _pngs(images: np.ndarray) -> np.ndarray:
    _check_images(images.shape)
    files = [encoded(pixels, "PNG") for pixels in images]
    return np.array([b"%d" % images.shape[2], b"%d" % images.shape[1], *files], object)


def image(
    name: str,
    data: Operand,
    step: object = None,
    max_outputs: Operand = 3,
    description: str | None = None,
) -> Tensor:
    """Write the first of some images, [count, height, width, channels]. Floats lie in [0, 1].

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     _ = tf.summary.image("inputs", tf.zeros([1, 8, 8, 3]), step=1)
    """

    def operands() -> list[Tensor]:
        images = _first("image", _operand("image", data, None, 4, "data"), max_outputs)
        _check_images(images.shape)
        return [convert_image_dtype(images, uint8, saturate=True)]

    return _summary("image", name, operands, _pngs, step, description)


def text(name: str, data: Operand, step: object = None, description: str | None = None) -> Tensor:
    """Write strings, which TensorBoard shows as Markdown.

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     _ = tf.summary.text("note", "A *good* run", step=1)
    """

    def operands() -> list[Tensor]:
        return [_operand("text", data, string, None, "data")]

    return _summary("text", name, operands, np.asarray, step, description)


def _wavs(clips: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Each row is a file and an empty label."""
    if not (0 < rate < 2**24 and 0 < clips.shape[2] < 128):
        raise InvalidArgumentError(
            f"summary.audio: `sample_rate` is {rate} and `data` has {clips.shape[2]} channels, "
            "which no WAV file holds."
        )
    return np.array([(wav.encoded(clip, int(rate)), b"") for clip in clips], object).reshape(-1, 2)


def audio(
    name: str,
    data: Operand,
    sample_rate: Operand,
    step: object = None,
    max_outputs: Operand = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Write the first of some clips, [count, frames, channels], whose samples lie in [-1, 1].

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     _ = tf.summary.audio("speech", tf.zeros([1, 800, 1]), 8000, step=1)
    """
    one_of("summary.audio", "encoding", encoding, (None, "wav"))

    def operands() -> list[Tensor]:
        clips = _first("audio", _operand("audio", data, float32, 3, "data"), max_outputs)
        return [clips, _operand("audio", sample_rate, int64, 0, "sample_rate")]

    return _summary("audio", name, operands, _wavs, step, description)
