"""Tables from keys to values."""

from tfmini._core import missing as _missing
from tfmini._io.vocabulary import TextFileIndex, TextFileInitializer
from tfmini._ops.lookup.tables import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
)

__getattr__, __dir__ = _missing.namespace(__name__)
