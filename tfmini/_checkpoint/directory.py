"""A directory of checkpoints: its `checkpoint` file, and finding and inspecting what is there."""

from __future__ import annotations

import dataclasses
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from tfmini._checkpoint import bundle, version_1
from tfmini._checkpoint.bundle import MALFORMED, plain
from tfmini._checkpoint.reader import Reader
from tfmini._core.errors import DataLossError, FailedPreconditionError, NotFoundError
from tfmini._io.files import accessing
from tfmini._io.messages import message

LISTING = "checkpoint"
_TICK = 2  # seconds: files whose times are closer may have been copied together


@dataclasses.dataclass
class Listing:
    """What a `checkpoint` file says. A name is absolute, or relative to the directory."""

    directory: str
    latest: str = ""
    managed: dict[str, float] = dataclasses.field(default_factory=dict)  # when saved, oldest first
    preserved: float = 0.0  # when the last one that is kept for good was saved
    others: list[str] = dataclasses.field(default_factory=list)  # listed without a time

    @classmethod
    def read(cls, directory: str, op: str, name: str | None = None) -> Listing:
        new = cls._read(directory, name or LISTING, op)
        if name not in (None, LISTING):
            return new
        old = cls._read(directory, version_1.LISTING, op)
        if not (new.latest and old.latest):
            return new if new.latest else old
        ours, theirs = old.newest(), new.newest()
        later = old if ours and (not theirs or _old_is_later(ours, theirs, op)) else new
        times = sorted((*old.managed.items(), *new.managed.items()), key=lambda item: item[1])
        return dataclasses.replace(later, managed=dict(times))

    @classmethod
    def _read(cls, directory: str, name: str, op: str) -> Listing:
        if not os.path.isfile(path := os.path.join(directory, name)):
            return cls(directory)
        try:
            if name == version_1.LISTING:
                return cls(directory, *version_1.listing(path))
            state = message("CheckpointState")()
            text_format.Merge(Path(path).read_text("utf-8-sig"), state)
            if not state.model_checkpoint_path:
                raise ValueError("it names no checkpoint")
        except (*MALFORMED, AttributeError, text_format.ParseError) as error:
            raise DataLossError(
                f"{op}: {path} is damaged ({error}). It only lists the checkpoints: restore one by "
                "its prefix, and save to another directory."
            ) from None
        names, times = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
        latest, preserved = state.model_checkpoint_path, state.last_preserved_timestamp
        return cls(directory, latest, dict(zip(names, times)), preserved, names[len(times) :])

    def prefix(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def short(self, name: str) -> str:
        """`name` without a folder, if it lies in the directory."""
        folder, base = os.path.split(self.prefix(name))
        return base if os.path.realpath(folder) == os.path.realpath(self.directory) else name

    def times(self) -> dict[str, float]:
        return {self.short(name): time for name, time in self.managed.items()}

    def without(self, names: list[str]) -> Listing:
        managed = {name: time for name, time in self.managed.items() if name not in names}
        return dataclasses.replace(self, managed=managed)

    def newest(self) -> str | None:
        prefixes = map(self.prefix, filter(None, [*self.managed, *self.others, self.latest][::-1]))
        return next(filter(exists, prefixes), None)

    def state(self, directory: str = "") -> Any:
        """The CheckpointState, with `directory` before its names."""
        names = dict.fromkeys([*self.managed, *self.others, self.latest])
        return message("CheckpointState")(
            model_checkpoint_path=os.path.join(directory, self.latest),
            all_model_checkpoint_paths=[os.path.join(directory, name) for name in names],
            all_model_checkpoint_timestamps=self.managed.values(),
            last_preserved_timestamp=self.preserved,
        )


def exists(prefix: str) -> bool:
    return os.path.isfile(prefix + bundle.INDEX) or os.path.isfile(prefix + version_1.SUFFIX)


def _old_is_later(old: str, new: str, op: str) -> bool:
    """Whether a checkpoint of version 1 was saved after one in TensorFlow's format."""
    files = old + version_1.SUFFIX, new + bundle.INDEX
    if not all(map(os.path.isfile, files)):
        return os.path.isfile(files[0]) and not exists(new)
    first, second = (
        Listing._read(os.path.dirname(prefix), name, op).times().get(os.path.basename(prefix))
        for prefix, name in [(old, version_1.LISTING), (new, LISTING)]
    )
    if first and second and first != second:
        return first > second
    if abs(lead := os.path.getmtime(files[0]) - os.path.getmtime(files[1])) > _TICK:
        return lead > 0
    if bundle.is_by_tfmini(new):
        return False
    raise FailedPreconditionError(
        f"{op}: nothing tells whether {files[0]} or {files[1]} was saved later. Restore one by its "
        f"file's name, or move the other away, with its list ({version_1.LISTING} or {LISTING})."
    )


def _bundle(prefix: str, op: str) -> Reader:
    """Open it again if a save has replaced it between its index and its data."""
    index = Path(plain(prefix + bundle.INDEX, op))
    while True:
        before = index.read_bytes()
        try:
            reader = Reader(prefix, op)
        except (DataLossError, FileNotFoundError):
            if index.read_bytes() == before:
                raise
        else:
            if index.read_bytes() == before:
                return reader
            reader.close()


class _OtherFileError(NotFoundError, DataLossError):
    """TensorFlow raises the second, by which Keras 2 knows to try the file as HDF5."""


def opened(prefix: str, op: str) -> Reader:
    """The checkpoint at `prefix`, which may also be one of its files or a SavedModel."""
    if prefix.endswith(version_1.SUFFIX) and os.path.isfile(prefix):
        return version_1.File(prefix, op)
    old = prefix + version_1.SUFFIX
    if os.path.isfile(old) and (
        not os.path.isfile(prefix + bundle.INDEX)
        or (version_1.is_checkpoint(old) and _old_is_later(prefix, prefix, op))
    ):
        return version_1.File(old, op)
    stem = re.sub(r"\.(index|data-\d+-of-\d+)$", "", prefix)
    for each in (prefix, stem, os.path.join(prefix, "variables", "variables")):
        if os.path.isfile(each + bundle.INDEX):
            return _bundle(each, op)
    newest = Listing.read(prefix if os.path.isdir(prefix) else os.path.dirname(prefix), op).newest()
    way_out = f"The latest in that directory is {newest}" if newest else "Pass what save returned"
    raise (_OtherFileError if os.path.isfile(prefix) else NotFoundError)(
        f"{op}: there is no checkpoint at {prefix}, as {prefix}{bundle.INDEX} does not exist. "
        f"{way_out}. For a directory, pass tf.train.latest_checkpoint(directory)."
    )


def latest_checkpoint(checkpoint_dir: object, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was last saved in a directory, or None.

    >>> _ = tf.train.Checkpoint(step=tf.Variable(7)).save("newest/run")
    >>> tf.train.latest_checkpoint("newest"), tf.train.latest_checkpoint("elsewhere")
    ('newest/run-1', None)
    """
    op = "latest_checkpoint"
    with accessing(checkpoint_dir, op) as directory:
        return Listing.read(directory, op, latest_filename).newest()


def get_checkpoint_state(checkpoint_dir: object, latest_filename: str | None = None) -> Any:
    """The `model_checkpoint_path` and `all_model_checkpoint_paths` of a directory, or None.

    >>> _ = tf.train.Checkpoint().save("stated/run")
    >>> tf.train.get_checkpoint_state("stated").model_checkpoint_path
    'stated/run-1'
    """
    op = "get_checkpoint_state"
    with accessing(checkpoint_dir, op) as directory:
        listing = Listing.read(directory, op, latest_filename)
    return listing.state(directory) if listing.latest else None


def _inspected(path: object, op: str) -> Reader:
    with accessing(path, op) as prefix:
        if os.path.isdir(prefix) and not exists(prefix):
            prefix = Listing.read(prefix, op).newest() or prefix
        return opened(prefix, op)


def load_checkpoint(ckpt_dir_or_file: object) -> Reader:
    """A reader of the tensors in a checkpoint, or in the latest of a directory.

    >>> reader = tf.train.load_checkpoint(tf.train.Checkpoint(w=tf.Variable(7)).write("read"))
    >>> int(reader.get_tensor("w/.ATTRIBUTES/VARIABLE_VALUE"))
    7
    """
    reader = _inspected(ckpt_dir_or_file, "load_checkpoint")
    reader.detach(reader.entries)
    return reader


def list_variables(ckpt_dir_or_file: object) -> list[tuple[str, list[int]]]:
    """The keys and shapes in a checkpoint, or in the latest of a directory.

    >>> tf.train.list_variables(tf.train.Checkpoint(w=tf.Variable([1, 2])).write("listed"))
    [('_CHECKPOINTABLE_OBJECT_GRAPH', []), ('w/.ATTRIBUTES/VARIABLE_VALUE', [2])]
    """
    with _inspected(ckpt_dir_or_file, "list_variables") as reader:
        return sorted(reader.get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: object, name: str) -> Any:
    """The array under one of the keys that tf.train.list_variables gives.

    >>> prefix = tf.train.Checkpoint(w=tf.Variable([1, 2])).write("loaded")
    >>> tf.train.load_variable(prefix, "w/.ATTRIBUTES/VARIABLE_VALUE").tolist()
    [1, 2]
    """
    with _inspected(ckpt_dir_or_file, "load_variable") as reader:
        return reader.get_tensor(str(name).removesuffix(":0"))


def checkpoints_iterator(
    checkpoint_dir: str | os.PathLike[str],
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """The newest checkpoint, whenever there is a new one.

    After `timeout` seconds with none it ends, unless `timeout_fn` returns False.
    """
    last, since = None, time.monotonic()
    while True:
        if (newest := latest_checkpoint(checkpoint_dir)) not in (None, last):
            last, found = newest, time.monotonic()
            yield str(newest)
            time.sleep(max(found + min_interval_secs - time.monotonic(), 0))
        elif timeout is None or time.monotonic() - since < timeout:
            time.sleep(min(timeout or 1, 1))
            continue
        elif timeout_fn is None or timeout_fn():
            return
        since = time.monotonic()
