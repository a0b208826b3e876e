"""WAV files."""

from tfmini import _missing
from tfmini._io.wav import decode_wav, encode_wav

__getattr__, __dir__ = _missing.namespace(__name__)
