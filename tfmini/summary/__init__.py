"""Summaries for TensorBoard."""

from tfmini._core import missing as _missing
from tfmini._tensorboard.events import (
    SummaryWriter,
    create_file_writer,
    create_noop_writer,
    flush,
    record_if,
    should_record_summaries,
    write,
)
from tfmini._tensorboard.summaries import audio, histogram, image, scalar, text

__getattr__, __dir__ = _missing.namespace(__name__)
