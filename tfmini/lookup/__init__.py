"""Tables from keys to values."""

from tfmini._io.vocabulary import TextFileIndex, TextFileInitializer
from tfmini._ops.lookup.tables import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
)
from tfmini.lookup import experimental
