"""The short-time Fourier transform and its inverse, mel bands and cepstral coefficients."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, DTypeLike, float32, float64, int32, int64
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.arguments import checked_dtype
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import one_index
from tfmini._ops.array.create import get_static_value, zeros_like
from tfmini._ops.array.gather import take
from tfmini._ops.array.grids import linspace
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import size_along
from tfmini._ops.math.elementwise import divide_no_nan, log, maximum, minimum, rsqrt, square
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_min
from tfmini._ops.signal.fourier import dct, irfft, rfft
from tfmini._ops.signal.frames import frame, hann_window, overlap_and_add

Window: TypeAlias = Callable[..., Tensor]  # window(length, dtype=...)


def _lengths(
    op: str, frame_length: Operand, fft_length: Operand | None
) -> tuple[int | Tensor, int | Tensor]:
    """The frames' length, and the transform's: by default the power of two that holds a frame."""
    length = one_index(frame_length, op, "frame_length", 1)
    if fft_length is not None:
        return length, one_index(fft_length, op, "fft_length", 1)
    if isinstance(length, int):
        return length, 1 << (length - 1).bit_length()
    powers = as_tensor(2 ** np.arange(40))
    return length, reduce_min(select(powers >= length, powers, int64.max))


def _weighed(frames: Tensor, window_fn: Window | None, length: int | Tensor) -> Tensor:
    return (
        frames if window_fn is None else frames * window_fn(cast(length, int32), dtype=frames.dtype)
    )


@dispatchable
def stft(
    signals: Operand,
    frame_length: Operand,
    frame_step: Operand,
    fft_length: Operand | None = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rfft of each windowed frame of the last axis, as (..., frames, frequencies).

    >>> tf.signal.stft(tf.zeros([16000]), 255, 128).shape
    TensorShape([124, 129])
    """
    length, padded = _lengths("stft", frame_length, fft_length)
    return rfft(_weighed(frame(signals, length, frame_step, pad_end), window_fn, length), [padded])


@dispatchable
def inverse_stft(
    stfts: Operand,
    frame_length: Operand,
    frame_step: Operand,
    fft_length: Operand | None = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """The sum of the windowed irffts. With inverse_stft_window_fn's window, it undoes stft.

    >>> tf.signal.inverse_stft(tf.zeros([124, 129], tf.complex64), 255, 128).shape
    TensorShape([15999])
    """
    length, padded = _lengths("inverse_stft", frame_length, fft_length)
    frames = fitted(irfft(stfts, [padded]), [length])
    return overlap_and_add(_weighed(frames, window_fn, length), frame_step)


def inverse_stft_window_fn(
    frame_step: Operand, forward_window_fn: Window = hann_window, name: str | None = None
) -> Window:
    """The `window_fn` with which inverse_stft undoes stft, wherever frames overlap in full.

    >>> tf.signal.inverse_stft_window_fn(2)(4, tf.float32).numpy().round(4).tolist()
    [0.0, 1.0, 1.0, 1.0]
    """

    def window(frame_length: Operand, dtype: DTypeLike) -> Tensor:
        length = one_index(frame_length, "inverse_stft_window_fn", "frame_length", 1)
        step = one_index(frame_step, "inverse_stft_window_fn", "frame_step", 1)
        forward = forward_window_fn(frame_length, dtype=dtype)
        energy = reduce_sum(frame(square(forward), step, step, pad_end=True), 0)
        return divide_no_nan(forward, take(energy, create.range(length, dtype=int64) % step, 0))

    return window


@dispatchable
def linear_to_mel_weight_matrix(
    num_mel_bins: Operand = 20,
    num_spectrogram_bins: Operand = 129,
    sample_rate: Operand = 8000,
    lower_edge_hertz: Operand = 125.0,
    upper_edge_hertz: Operand = 3800.0,
    dtype: DTypeLike = float32,
    name: str | None = None,
) -> Tensor:
    """The matrix of triangular bands that takes a spectrogram's frequencies to HTK's mel scale.

    >>> tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 80.0, 7600.0).shape
    TensorShape([257, 40])
    """
    op = "linear_to_mel_weight_matrix"
    dtype = checked_dtype(op, dtype, FLOAT)
    wide = float64 if dtype is float64 else float32
    given = lower_edge_hertz, upper_edge_hertz, sample_rate
    low, high, rate = (get_static_value(each) for each in given)
    if None not in (low, high) and not 0 <= low < high <= (high if rate is None else rate / 2):
        raise ArgumentError(
            f"{op}: the edges are {low} and {high} Hz, but must rise from 0 to at most half of "
            f"`sample_rate`, which is {rate}."
        )
    low, high, rate = (cast(each, wide) for each in given)

    def mels(hertz: Tensor) -> Tensor:
        return 1127 * log(1 + hertz / 700)

    edges = linspace(mels(low), mels(high), one_index(num_mel_bins, op, "num_mel_bins", 1) + 2)
    bins = one_index(num_spectrogram_bins, op, "num_spectrogram_bins", 1)
    at = mels(linspace(zeros_like(rate), rate / 2, bins))[:, None]
    rising = (at - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - at) / (edges[2:] - edges[1:-1])
    return cast(maximum(minimum(rising, falling), 0), dtype)


@dispatchable
def mfccs_from_log_mel_spectrograms(
    log_mel_spectrograms: Operand, name: str | None = None
) -> Tensor:
    """All the mel-frequency cepstral coefficients, as HTK scales them. Slice to keep the first.

    >>> tf.signal.mfccs_from_log_mel_spectrograms(tf.ones([124, 40]))[..., :13].shape
    TensorShape([124, 13])
    """
    cosines = dct(log_mel_spectrograms)
    return cosines * rsqrt(cast(2 * size_along(cosines, -1), cosines.dtype))
