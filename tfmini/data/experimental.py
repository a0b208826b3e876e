"""Less used parts of tf.data, and older spellings."""

from tfmini._data.csv_datasets import CsvDataset, make_csv_dataset
from tfmini._data.experimental import (
    Counter,
    assert_cardinality,
    cardinality,
    enable_debug_mode,
    from_list,
    get_structure,
    make_batched_features_dataset,
    map_and_batch,
    pad_to_cardinality,
    parse_example_dataset,
    prefetch_to_device,
    sample_from_datasets,
)
from tfmini._data.experimental import applied as _applied
from tfmini._data.handles import Optional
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

bucket_by_sequence_length = _applied("bucket_by_sequence_length")
dense_to_ragged_batch, ignore_errors = _applied("ragged_batch"), _applied("ignore_errors")
enumerate_dataset, group_by_window = _applied("enumerate"), _applied("group_by_window")
scan, snapshot, take_while = _applied("scan"), _applied("snapshot"), _applied("take_while")
unbatch, unique = _applied("unbatch"), _applied("unique")
