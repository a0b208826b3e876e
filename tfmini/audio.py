"""WAV files."""

from tfmini._io.wav import decode_wav, encode_wav
