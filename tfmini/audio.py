"""WAV files."""

from tfmini._core import missing as _missing
from tfmini._io.wav import decode_wav, encode_wav

__getattr__, __dir__ = _missing.namespace(__name__)
