"""Files, records, Examples, CSV and encoded images."""

from tfmini._core import missing as _missing
from tfmini._data.files import read_file, write_file
from tfmini._data.records import TFRecordOptions, TFRecordWriter

__getattr__, __dir__ = _missing.namespace(__name__)
