"""Fourier transforms, frames, windows and spectrograms."""

from tfmini._ops.signal.fourier import (
    dct,
    fft,
    fft2d,
    fft3d,
    fftnd,
    fftshift,
    idct,
    ifft,
    ifft2d,
    ifft3d,
    ifftnd,
    ifftshift,
    irfft,
    irfft2d,
    irfft3d,
    rfft,
    rfft2d,
    rfft3d,
)
from tfmini._ops.signal.frames import (
    frame,
    hamming_window,
    hann_window,
    kaiser_window,
    overlap_and_add,
)
from tfmini._ops.signal.spectrograms import (
    inverse_stft,
    inverse_stft_window_fn,
    linear_to_mel_weight_matrix,
    mfccs_from_log_mel_spectrograms,
    stft,
)
