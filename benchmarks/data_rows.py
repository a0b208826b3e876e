"""Input pipelines: one whole pass over each, and the memory that streaming takes."""

from __future__ import annotations

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tfmini
from benchmarks.harness import Row, Work

RECORDS = 5000


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@functools.cache
def _records_file(copies: int = 1) -> str:
    """Grids of up to 39 x 15 integers, a few of them empty."""
    path, rng = Path(_folder().name, f"grids-{copies}.tfrecord"), np.random.default_rng(0)
    with tfmini.io.TFRecordWriter(path) as writer:
        for _ in range(RECORDS):
            grid = rng.integers(0, 256, (rng.integers(0, 40), rng.integers(1, 16)))
            example = tfmini.train.Example()
            example.features.feature["size"].int64_list.value.extend(grid.shape)
            example.features.feature["cells"].int64_list.value.extend(grid.ravel().tolist())
            writer.write(example.SerializeToString())
    path.write_bytes(path.read_bytes() * copies)
    return str(path)


def records(tf: Any, path: str) -> Work:
    layout = {
        "size": tf.io.FixedLenFeature([2], tf.int64),
        "cells": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    }

    def parse(record: Any) -> Any:
        fields = tf.io.parse_single_example(record, layout)
        return tf.reshape(fields["cells"], fields["size"])

    def flatten(grids: Any) -> Any:
        size = tf.shape(grids)
        return tf.reshape(grids, [size[0], size[1] * size[2]])

    grids = tf.data.TFRecordDataset([path]).map(parse).filter(lambda grid: tf.size(grid) > 0)
    dataset = grids.padded_batch(32).map(flatten)
    return lambda: sum(int(np.asarray(batch).sum()) for batch in dataset)


def _images(tf: Any) -> Work:
    rng = np.random.default_rng(0)
    pairs = rng.integers(0, 256, (60_000, 28, 28), np.uint8), rng.integers(0, 10, 60_000)
    dataset = tf.data.Dataset.from_tensor_slices(pairs).shuffle(10_000).batch(128)
    dataset = dataset.map(lambda images, labels: (tf.cast(images, tf.float32) / 255, labels))
    return lambda: sum(int(np.asarray(labels).sum()) for _, labels in dataset)


_Pass = functools.partial(Row, of_tensorflow=1, warm_up=1, calls=1)
ROWS = [
    _Pass(
        "5,000 records: parse, filter, padded_batch, reshape",
        lambda tf: records(tf, _records_file()),
    ),
    _Pass("60,000 images: shuffle, batch, map", _images),
]

_STREAM = """
import sys, tfmini
from benchmarks.data_rows import records
records(tfmini, sys.argv[1])()
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def notes() -> list[str]:
    found = []
    for copies in (1, 10):
        path = _records_file(copies)
        command = [sys.executable, "-c", _STREAM, path]
        peak = int(subprocess.check_output(command, cwd=Path(__file__).parent.parent))
        size = Path(path).stat().st_size / 1e6
        found.append(f"{peak / 1024:.0f} MiB for {copies * RECORDS:,} records ({size:.0f} MB)")
    return [f"Peak memory of the process while streaming: {' and '.join(found)}."]
