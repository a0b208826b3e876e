"""WAV files to tensors and back."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfmini._core import limits, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INDEX, STRING, DTypeSet, float32, int32, string
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.image_files import reporting_damage

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_FORMAT = struct.Struct("<HHIIHH")  # encoding, channels, rate, bytes a second, bytes a frame, bits
_STREAMED = 0x7FFF0000  # a writer that could not go back leaves at least this for the size, or 0
_CONVERT = "Convert it, as with `ffmpeg -i FILE out.wav`"


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    if data[:4] not in (b"RIFF", b"RF64") or data[8:12] != b"WAVE":
        raise ValueError(
            f"{brief(data[:24])} is not how a WAV file starts. For a path, use tf.io.read_file "
            f"first. {_CONVERT}"
        )
    position = 12
    while position + 8 <= len(data):
        kind, size = struct.unpack_from("<4sI", data, position)
        rest = memoryview(data)[position + 8 :]
        is_open = size >= _STREAMED or (
            size == 0 and int.from_bytes(data[4:8], "little") + 8 != len(data)
        )
        size = len(rest) if kind == b"data" and is_open else size
        if size > len(rest):
            raise ValueError(
                f"it is truncated: its chunk {kind!r} claims {size:,} bytes, and has {len(rest):,}"
            )
        yield kind, rest[:size]
        position += 8 + size + size % 2


def _samples(body: memoryview, encoding: int, width: int) -> Array:
    if encoding == _FLOATS and width in (4, 8):
        return np.frombuffer(body, f"<f{width}").astype(np.float32)
    if encoding != _INTEGERS or not 1 <= width <= 4:
        raise ValueError(
            f"its samples have encoding {encoding} and {8 * width} bits, which is not plain PCM. "
            f"{_CONVERT}"
        )
    if width == 1:
        return np.frombuffer(body, np.uint8) * np.float32(2**-7) - 1
    if width == 3:
        padded = np.pad(np.frombuffer(body, np.uint8).reshape(-1, 3), [(0, 0), (1, 0)])
        return _samples(padded.ravel().data, encoding, 4)
    return np.frombuffer(body, f"<i{width}").astype(np.float32) * np.float32(2.0 ** (1 - 8 * width))


def _read(data: bytes) -> tuple[Array, int]:
    header = None
    for kind, body in _chunks(data):
        if kind == b"fmt " and len(body) >= _FORMAT.size:
            header = body
        elif kind == b"data" and header is not None:
            encoding, channels, rate, _, frame_size, _ = _FORMAT.unpack_from(header)
            if encoding == _EXTENSIBLE:
                encoding = int.from_bytes(header[24:26], "little")
            if not 0 < channels <= frame_size or frame_size % channels or not 0 < rate < 2**31:
                raise ValueError(
                    f"its header gives {channels} channels in {frame_size} bytes, at {rate} Hz"
                )
            whole = body[: len(body) // frame_size * frame_size]
            return _samples(whole, encoding, frame_size // channels).reshape(-1, channels), rate
    raise ValueError("it has no 'fmt ' chunk followed by a 'data' chunk")


def _decode_rule(contents: Value, *, samples: int, channels: int) -> list[Value]:
    rules.with_rank(contents.shape, 0, "contents")
    if min(samples, channels) < -1:
        raise ArgumentError(
            f"`desired_channels` is {channels} and `desired_samples` {samples}, but each must be a "
            "size, or -1 for the file's."
        )
    sizes = tuple(unknown() if n == -1 else n for n in (samples, channels))
    return [Value(float32, sizes), Value(int32, ())]


def _decode_kernel(xp: Namespace, contents: Array, *, samples: int, channels: int) -> list[Array]:
    with reporting_damage("decode_wav"):
        audio, rate = _read(contents.item())
    if samples >= 0:
        audio = np.pad(audio[:samples], [(0, max(samples - len(audio), 0)), (0, 0)])
    if channels >= 0:
        limits.check_memory(Value(float32, (len(audio), channels)), "decode_wav")
        audio = audio.take(np.arange(channels), 1, mode="clip")
    return [audio, np.int32(rate)]


_DECODE = Op("decode_wav", {"contents": STRING}, _decode_rule, _decode_kernel, costly=True)


class DecodeWav(NamedTuple):
    """What decode_wav returns."""

    audio: Tensor
    sample_rate: Tensor


@dispatchable
def decode_wav(
    contents: Operand,
    desired_channels: int = -1,
    desired_samples: int = -1,
    name: str | None = None,
) -> DecodeWav:
    """Samples from -1 to 1, as (samples, channels), and their rate.

    Samples that are lacking are zeros, and channels repeat the last. Besides TensorFlow's 16 bits,
    it reads 8, 24 and 32, and floats.

    >>> tf.audio.decode_wav(tf.audio.encode_wav([[0.5]], 8000), 2, 2).audio.numpy().tolist()
    [[0.5, 0.5], [0.0, 0.0]]
    """
    channels = static_int(desired_channels, "decode_wav", "desired_channels")
    samples = static_int(desired_samples, "decode_wav", "desired_samples")
    return DecodeWav(*_DECODE(contents, samples=samples, channels=channels))


def _encode_rule(audio: Value, rate: Value) -> Value:
    rules.with_rank(rate.shape, 0, "sample_rate")
    samples, channels = sizes = rules.with_rank(audio.shape, 2, "audio")
    if (is_known(channels) and not 0 < channels < 2**15) or (
        is_known(count := samples * channels) and 2 * count + 36 >= 2**32
    ):
        raise ShapeError(
            f"`audio` has shape {show(sizes)}, but must be (samples, channels), with 1 to 32,767 "
            "channels and under 4 GiB."
        )
    return Value(string, ())


def encoded(audio: Array, rate: int) -> bytes:
    channels = audio.shape[1]
    if not 0 < rate * channels < 2**31:
        wanted = "positive, and below 2**31 for all channels"
        raise must_be("encode_wav", "sample_rate", int(rate), wanted)
    scaled = np.nan_to_num(audio.clip(-1, 1)).astype(np.float64) * 2**15
    body = np.trunc(scaled + np.copysign(0.5, scaled)).clip(None, 2**15 - 1).astype("<i2").tobytes()
    header = _FORMAT.pack(_INTEGERS, channels, rate, 2 * channels * rate, 2 * channels, 16)
    layout = b"RIFF", 36 + len(body), b"WAVEfmt ", len(header), header, b"data", len(body)
    return struct.pack("<4sI8sI16s4sI", *layout) + body


_ENCODE = Op(
    "encode_wav",
    {"audio": DTypeSet(float32), "sample_rate": INDEX},
    _encode_rule,
    lambda xp, audio, rate: np.array(encoded(audio, int(rate)), object),
    runs_on="host",
)


@dispatchable
def encode_wav(audio: Operand, sample_rate: Operand, name: str | None = None) -> Tensor:
    """A 16-bit WAV file of (samples, channels), clipped to between -1 and 1.

    >>> tf.audio.encode_wav(tf.zeros([16, 1]), 8000).numpy()[:4]
    b'RIFF'
    """
    return _ENCODE(as_tensor(audio, float32, op="encode_wav", argument="audio"), sample_rate)
