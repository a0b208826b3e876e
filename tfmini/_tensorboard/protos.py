"""TensorFlow 1's summaries: an op whose result is a serialised Summary."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tfmini._core.dtypes import EACH, string
from tfmini._core.errors import InvalidArgumentError, ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.values import Value
from tfmini._io.messages import message, tensor_fields
from tfmini._tensorboard.summaries import _pngs

Values: TypeAlias = Iterator[dict[str, object]]
_EDGES = np.append(np.cumprod([1e-12, *[1.1] * 773]), sys.float_info.max)  # up to 1e20
_EDGES = np.concatenate([-_EDGES[::-1], [0], _EDGES])


def _scalar(tags: Array, values: Array) -> Values:
    if tags.shape != values.shape:
        raise ShapeError(f"summary.scalar: {tags} has shape {values.shape}. Use tf.reduce_mean.")
    return ({"tag": tag, "simple_value": float(x)} for tag, x in zip(tags.flat, values.flat))


def _histogram(tag: Array, values: Array) -> Values:
    if not np.isfinite(x := values.astype(float).ravel()).all():
        raise InvalidArgumentError(f"summary.histogram: {tag} holds a NaN or an infinity.")
    counts = np.bincount(np.searchsorted(_EDGES, x, "right"), minlength=len(_EDGES))
    kept = (counts > 0) | (np.append(counts[1:], 1) > 0)  # empty buckets in a row are one
    found = {"min": x.min(initial=_EDGES[-1]), "max": x.max(initial=_EDGES[0]), "num": x.size}
    found |= {"sum": x.sum(), "sum_squares": x @ x, "bucket_limit": _EDGES[kept]}
    yield {"tag": tag.item(), "histo": found | {"bucket": counts[kept]}}


def _image(tag: Array, images: Array, most: Array) -> Values:
    for number, x in enumerate(images[:most]):
        if x.dtype != np.uint8:  # the largest magnitude fills the range
            x = np.where(np.isfinite(x), x, 0)
            peak = np.abs(x).max() if np.abs(x).max() >= 1e-6 else np.inf
            x = (x * (127 / peak) + 128 if x.min() < 0 else x * (255 / peak)).astype(np.uint8)
        picture = dict(zip(("height", "width", "colorspace"), x.shape))
        picture["encoded_image_string"] = _pngs(x[None])[2]
        yield {"tag": tag.item() + b"/image" + b"/%d" % number * int(most > 1), "image": picture}


def _text(tag: Array, text: Array) -> Values:
    metadata = {"plugin_data": {"plugin_name": "text"}}
    yield {"tag": tag.item(), "tensor": tensor_fields(text), "metadata": metadata}


_KINDS: dict[str, Callable[..., Values]] = {
    "Scalar": _scalar,
    "Histogram": _histogram,
    "Image": _image,
    "Text": _text,
}


def _kernel(xp: Namespace, *data: Array, kind: str) -> Array:
    if kind == "Merge":  # messages that follow one another are read as one
        return np.array(b"".join(part for each in data for part in each.flat), object)
    made = message("summary.Summary")(value=list(_KINDS[kind](*data)))
    return np.array(made.SerializeToString(), object)


PROTO = Op(
    "summary_proto", {"*data": EACH}, lambda *_, kind: Value(string, ()), _kernel, runs_on="host"
)
