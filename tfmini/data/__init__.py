"""Input pipelines."""

import typing as _typing

from tfmini._data.dataset import Dataset
from tfmini._data.elements import DatasetSpec
from tfmini._data.file_datasets import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from tfmini._data.iterators import Iterator, IteratorSpec, NumpyIterator
from tfmini._data.options import Options, ThreadingOptions
from tfmini._data.stages import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY

if _typing.TYPE_CHECKING:
    from tfmini.data import experimental
