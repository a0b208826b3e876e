"""The rewrites of a decoded picture's resize, which is most of an image pipeline's arithmetic.

Its size is unknown, so XLA could not take it. Only picking the pixels needs that size, though.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

import jax
import numpy as np

from tfmini._core.dtypes import DTypeSet, float32, uint8
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import KnownShape, all_known
from tfmini._core.values import Value
from tfmini._graph.graph import Node, Symbolic
from tfmini._ops.image.resize import taps_of

_WORD = 8  # bytes, which hold two pixels side by side


def _pick_rule(x: Value, *, size: KnownShape) -> list[Value]:
    height, width = size
    shapes = (width, 2, height, _WORD), (height,), (width,)
    return [*map(Value, (uint8, float32, float32), shapes)]


def _pick(xp: Namespace, x: Array, *, size: KnownShape) -> list[Array]:
    """For each new pixel, the two above and the two below it, and how far it is from the first."""
    rows, columns = (taps_of(old, new, "bilinear", False) for old, new in zip(x.shape, size))
    _, width, channels = x.shape
    spare = [0] * -(-_WORD // (width * channels))  # lines for the last word to end in
    lines = x.take(np.append(rows.sources.T, spare), 0)
    words = np.ndarray((width, 2 * size[0]), "u8", lines, strides=(channels, width * channels))
    left, right = columns.sources.T
    pairs = np.ascontiguousarray(words[left]).view(np.uint8).reshape(size[1], 2, size[0], _WORD)
    return [pairs, rows.weights[:, 1], columns.weights[:, 1] * (left < right)]


def _blend(xp: Namespace, pairs: Array, down: Array, across: Array, *, channels: int) -> Array:
    left, right = (pairs[..., at : at + channels].astype(np.float32) for at in (0, channels))
    lines = (left + (right - left) * across[:, None, None, None]).transpose(1, 2, 0, 3)
    blended = lines[0] + (lines[1] - lines[0]) * down[:, None, None]
    # Fused with a crop or a flip that follows, it would take LLVM most of a second to vectorise.
    return blended if xp is np else jax.lax.optimization_barrier(blended)


_BYTES, _REAL = DTypeSet(uint8), DTypeSet(float32)
_PICK = Op("resize", {"images": _BYTES}, _pick_rule, _pick, id="data.pick", runs_on="host")
_BLEND = Op(
    "resize",
    {"pairs": _BYTES, "down": _REAL, "across": _REAL},
    lambda _, down, across, *, channels: Value(float32, (*down.shape, *across.shape, channels)),
    _blend,
    id="data.blend",
    costly=True,
)


def in_two(node: Node) -> list[Node]:
    """A bilinear resize as a part on the host, and one with steady shapes."""
    if node.op.id != "resize" or node.attrs["method"] != "bilinear" or node.attrs["antialias"]:
        return [node]
    (picture,), (result,) = node.operands, node.results
    if picture.dtype is not uint8 or all_known(picture.shape) or not all_known(result.shape):
        return [node]
    *size, channels = result.known_shape
    if len(size) != 2 or not 0 < 2 * channels <= _WORD:
        return [node]
    attrs = {"size": tuple(size)}
    picked = [Symbolic(v.dtype, v.shape, result.graph, "") for v in _PICK.rule(picture, **attrs)]
    return [
        Node(_PICK, [picture], attrs, {}, picked, node.source),
        Node(_BLEND, picked, {"channels": channels}, {}, [result], node.source),
    ]


def before_converting(node: Node, makers: Mapping[Symbolic, Node]) -> list[Node]:
    """`resize(cast(picture) * c)` as `resize(picture) * c`, which converts only what it reads."""

    def made_by(value: Symbolic, *ids: str) -> Node | None:
        maker = makers.get(value)
        return maker if maker and maker.op.id in ids and value.dtype is float32 else None

    if node.op.id != "resize" or node.attrs["method"] == "nearest":
        return [node]
    scaling = made_by(node.operands[0], "multiply", "divide")
    cast = made_by((scaling or node).operands[0], "cast")
    if not (cast and cast.operands[0].dtype is uint8):
        return [node]
    if scaling is None:
        return [replace(node, operands=cast.operands)]
    factor = scaling.operands[1]
    if factor.shape != () or not factor.constant or not 1e-9 < factor.constant.numpy() < 1e9:
        return [node]
    small = copy.copy(node.results[0])
    return [
        replace(node, operands=cast.operands, results=[small]),
        replace(scaling, operands=[small, factor], results=node.results),
    ]
