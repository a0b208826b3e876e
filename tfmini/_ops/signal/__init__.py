"""Fourier transforms, frames, windows and spectrograms."""
