"""Tables from keys to values."""

import typing as _typing

from tfmini._io.vocabulary import TextFileIndex, TextFileInitializer
from tfmini._ops.lookup.tables import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
)

if _typing.TYPE_CHECKING:
    from tfmini.lookup import experimental
