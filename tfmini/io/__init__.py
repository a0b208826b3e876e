"""Files, records, Examples, CSV and encoded images."""

from tfmini._core import missing as _missing
from tfmini._data.columns import decode_csv
from tfmini._data.examples import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
    parse_example,
    parse_single_example,
)
from tfmini._data.files import read_file, write_file
from tfmini._data.image_files import decode_image, decode_jpeg, decode_png, encode_png
from tfmini._data.raw import decode_raw, parse_tensor, serialize_tensor
from tfmini._data.records import TFRecordOptions, TFRecordWriter

__getattr__, __dir__ = _missing.namespace(__name__)
