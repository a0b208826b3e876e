"""Summaries for TensorBoard."""

from tfmini._tensorboard.events import (
    SummaryWriter,
    create_file_writer,
    create_noop_writer,
    flush,
    record_if,
    should_record_summaries,
    write,
)
from tfmini._tensorboard.graphs import graph, trace_export, trace_off, trace_on
from tfmini._tensorboard.summaries import audio, histogram, image, scalar, text
from tfmini.summary import experimental
