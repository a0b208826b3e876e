"""Less used parts of tf.data, and older spellings."""

from tfmini import _missing
from tfmini._data.csv_datasets import CsvDataset, make_csv_dataset
from tfmini._data.experimental import (
    Counter,
    assert_cardinality,
    cardinality,
    dense_to_ragged_batch,
    ignore_errors,
    prefetch_to_device,
    sample_from_datasets,
)
from tfmini._data.optional import Optional
from tfmini._data.options import (
    AutoShardPolicy,
    AutotuneAlgorithm,
    AutotuneOptions,
    DistributeOptions,
    ExternalStatePolicy,
    OptimizationOptions,
    ServiceOptions,
    ThreadingOptions,
)
from tfmini._data.stages import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY

__getattr__, __dir__ = _missing.namespace(__name__)
