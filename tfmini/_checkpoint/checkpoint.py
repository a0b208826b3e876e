"""Checkpoint, which saves and restores objects, and CheckpointManager, which keeps the newest."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import os
import re
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tfmini._checkpoint import bundle, objects, version_1
from tfmini._checkpoint.bundle import GRAPH_KEY
from tfmini._checkpoint.directory import Listing, exists, opened
from tfmini._checkpoint.restoration import COUNTER, Restoration, Status
from tfmini._checkpoint.writer import writing
from tfmini._core import rules
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH, STRING, int64
from tfmini._core.errors import ArgumentError, UnimplementedError, brief, must_be
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.state import transaction
from tfmini._core.tensor import TensorLike, converts_to_tensor
from tfmini._core.trackable import AutoTrackable, Trackable, announce, children_of, is_trackable
from tfmini._io.files import accessing, as_path
from tfmini._ops.variables import Variable

_Prefix = TypeVar("_Prefix")


@dataclasses.dataclass
class CheckpointOptions:
    """How to save. A save is local and has ended when it returns, whatever these ask.

    >>> options = tf.train.CheckpointOptions(experimental_write_callbacks=[lambda to: print(to)])
    >>> _ = tf.train.Checkpoint().save("told/run", options)
    told/run-1
    """

    experimental_io_device: str | None = None
    experimental_enable_async_checkpoint: bool = False
    experimental_write_callbacks: Sequence[Callable[..., object]] | None = None
    enable_async: bool = False
    experimental_skip_slot_variables: bool = False  # those of Keras 2's older optimizers
    experimental_sharding_callback: None = None

    def __post_init__(self) -> None:
        self.enable_async = self.enable_async or self.experimental_enable_async_checkpoint
        if self.experimental_sharding_callback is not None:
            raise UnimplementedError(
                "CheckpointOptions: tfmini writes one shard. Pass no "
                "`experimental_sharding_callback`."
            )
        for callback in self.experimental_write_callbacks or ():
            if not callable(callback) or len(inspect.signature(callback).parameters) > 1:
                raise ArgumentError(
                    f"CheckpointOptions: `experimental_write_callbacks` holds {brief(callback)}. "
                    "Pass functions of the prefix, or of nothing."
                )


def _written(prefix: _Prefix, options: CheckpointOptions | None) -> _Prefix:
    for callback in (options and options.experimental_write_callbacks) or ():
        callback(*[prefix][: len(inspect.signature(callback).parameters)])
    return prefix


def _check_call(op: str, options: CheckpointOptions | None, traced: str = "") -> None:
    """`traced` is the way out for a call that cannot be traced."""
    if not isinstance(options, CheckpointOptions | None):
        raise ArgumentError(f"{op}: `options` is {brief(options)}, not a CheckpointOptions.")
    if traced and context.graph is not None:
        raise UnimplementedError(
            f"{op} cannot run in a tf.function or a Graph, where it would happen only once, while "
            f"tracing. {traced}"
        )


def _write(prefix: object, arrays: dict[str, Array]) -> str:
    with accessing(prefix, "Checkpoint.write") as local:
        directory, name = os.path.split(local)
        with writing(directory) as writer:
            writer.put(name, arrays)
    return local


def _write_kernel(xp: Namespace, prefix: Array, *values: Array, keys: tuple[str, ...]) -> Array:
    _write(prefix.item(), dict(zip(keys, values)))
    return prefix


_WRITE = Op(
    "Checkpoint.write",
    {"file_prefix": STRING, "*variables": EACH},
    lambda prefix, *_, keys: rules.with_rank(prefix.shape, 0, "file_prefix"),
    _write_kernel,
    effect=True,
)
_ADVICE = "Call it outside, or use Checkpoint.write."


class Checkpoint(AutoTrackable):
    """Saves and restores the variables that can be reached from its arguments.

    It follows modules, optimizers, random generators, iterators, lists, tuples and dicts. A value
    whose variable does not exist yet is restored as soon as that is attached. The files are
    TensorFlow's.

    >>> step = tf.Variable(7)
    >>> checkpoint = tf.train.Checkpoint(step=step)
    >>> prefix = checkpoint.save("saved/run")
    >>> _ = step.assign(0), checkpoint.restore(prefix).assert_consumed()
    >>> prefix, int(step)
    ('saved/run-1', 7)
    """

    __slots__ = ("_root",)  # not among the attributes, since it has no name of its own

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        held, root = root, root() if isinstance(root, weakref.ref) else root
        for name, thing in (kwargs if root is None else {"root": root, **kwargs}).items():
            if not is_trackable(thing):
                raise ArgumentError(
                    f"Checkpoint: `{name}` is {brief(thing)}, which cannot be saved. Pass a "
                    "Variable, a Module, an optimizer, a Generator, an iterator of a dataset, or "
                    "lists and dicts of them."
                )
        is_leaf = isinstance(root, Trackable) and bool(root._serialize_to_tensors())
        self._root = None if is_leaf else held
        if is_leaf:
            vars(self)[""] = root
        lent = {} if self._root is None else children_of(root)
        for name, thing in kwargs.items():
            if name == COUNTER or callable(getattr(Checkpoint, name, None)):
                raise ArgumentError(f"Checkpoint: `{name}` is taken. Give the object another name.")
            if lent.get(name, thing) is not thing:
                raise ArgumentError(
                    f"Checkpoint: `root` has a different `{name}` already. Rename one of them."
                )
            setattr(self, name, thing)

    def _trackable_root(self) -> Any:
        root = getattr(self, "_root", None)
        return root() if isinstance(root, weakref.ref) else root

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        own, root = super()._trackable_children(save_type), self._trackable_root()
        lent = {} if root is None else children_of(root, save_type, **kwargs)
        return own | {name: child for name, child in lent.items() if name not in own}

    @property
    def save_counter(self) -> Variable:
        """How often `save` has been called. It is itself saved and restored."""
        if COUNTER not in vars(self):
            with setting(graph=None, tapes=(), scope="", strategy=None, replica=None):
                vars(self)[COUNTER] = Variable(0, trainable=False, name=COUNTER, dtype=int64)
            announce(self, COUNTER)
        return vars(self)[COUNTER]

    def _tensors(self, op: str) -> dict[str, TensorLike]:
        nodes, tensors = objects.Walk(self).saved(op)
        return {GRAPH_KEY: as_tensor(bundle.graph_text(nodes)), **tensors}

    def write(self, file_prefix: object, options: CheckpointOptions | None = None) -> Any:
        """Write a checkpoint, unnumbered and unlisted. It works in a tf.function."""
        op = "Checkpoint.write"
        _check_call(op, options)
        tensors, prefix = self._tensors(op), file_prefix
        if context.graph is None:
            return _written(_write(prefix, objects.snapshot(tensors)), options)
        prefix = prefix if converts_to_tensor(prefix) else os.fsencode(as_path(prefix, op))
        return _written(_WRITE(prefix, *tensors.values(), keys=tuple(tensors)), options)

    def save(self, file_prefix: object, options: CheckpointOptions | None = None) -> str:
        """Write a numbered checkpoint, make it its directory's latest, and return its prefix."""
        _check_call("Checkpoint.save", options, _ADVICE)
        prefix, _ = self._save("Checkpoint.save", file_prefix, None, lambda listing: [])
        return _written(prefix, options)

    def sync(self) -> None:
        """Wait for saves to end, which they have when they return."""

    def _save(
        self, op: str, prefix: object, number: int | None, manage: Callable[[Listing], list[str]]
    ) -> tuple[str, Listing]:
        """`manage` enters the listing's latest, and gives the names to delete."""
        counter = self.save_counter
        with accessing(prefix, op) as local, setting(replica=None), transaction():
            counter.assign_add(1)
            local = f"{local}-{int(counter) if number is None else number}"
            (directory, name), arrays = os.path.split(local), objects.snapshot(self._tensors(op))
            with writing(directory) as writer:
                found = Listing.read(directory, op)
                listing = Listing(directory, name, found.times(), found.preserved)
                writer.put(name, arrays)
                expired = manage(listing)
                writer.put_listing(listing)  # with the expired, so that a later save can finish
                if deleted := list(filter(writer.delete, expired)):
                    writer.put_listing(listing.without(deleted))
        return local, listing.without(expired)

    def read(self, save_path: object, options: CheckpointOptions | None = None) -> Status:
        """Restore what `write` or `save` wrote; the same as `restore`."""
        return self._restore("Checkpoint.read", save_path, options)

    def restore(self, save_path: object, options: CheckpointOptions | None = None) -> Status:
        """Assign every saved value to its variable, or none if one misfits. None does nothing."""
        return self._restore("Checkpoint.restore", save_path, options)

    def _restore(self, op: str, save_path: object, options: CheckpointOptions | None) -> Status:
        _check_call(op, options, "Call it outside: variables that are made later are restored too.")
        if save_path is None:
            return Status(self, None)
        with accessing(save_path, op) as prefix:
            reader = opened(prefix, op)
        with reader.closed_on_error():
            with accessing(prefix, op):
                with_slots = not (options and options.experimental_skip_slot_variables)
                nodes = version_1.with_keras_slots(reader.nodes())
                restoration = Restoration(reader, nodes, with_slots)
            if restoration.nodes and COUNTER in restoration.nodes[0].children:
                self.save_counter  # noqa: B018
            restoration.start(self)
        return Status(self, restoration)


@dataclasses.dataclass(eq=False, repr=False)
class CheckpointManager:
    """Saves numbered checkpoints in a directory, and deletes all but the newest `max_to_keep`.

    >>> manager = tf.train.CheckpointManager(tf.train.Checkpoint(), "kept", max_to_keep=2)
    >>> _ = [manager.save() for _ in range(3)]
    >>> manager.checkpoints
    ['kept/ckpt-2', 'kept/ckpt-3']
    """

    checkpoint: Checkpoint
    directory: Any
    max_to_keep: int | None
    keep_checkpoint_every_n_hours: float | None = None
    checkpoint_name: str = "ckpt"
    step_counter: Any = None
    checkpoint_interval: int | None = None
    init_fn: Callable[[], Any] | None = None
    last_checkpoint_step: int | None = None

    def __post_init__(self) -> None:
        op, most, name = "CheckpointManager", self.max_to_keep, self.checkpoint_name
        if not isinstance(self.checkpoint, Checkpoint):
            raise must_be(op, "checkpoint", self.checkpoint, "wrapped in a tf.train.Checkpoint")
        if most is not None and static_int(most, op, "max_to_keep") < 1:
            raise must_be(op, "max_to_keep", most, "1 or more, or None to keep all")
        hours = self.keep_checkpoint_every_n_hours
        if hours is not None and not (isinstance(hours, numbers.Real) and not hours < 0):
            raise must_be(op, "keep_checkpoint_every_n_hours", hours, "a positive number")
        if not isinstance(name, str) or os.path.basename(name) != name:
            raise must_be(op, "checkpoint_name", name, "a file's name. Put folders in `directory`")
        if self.checkpoint_interval is not None and self.step_counter is None:
            raise ArgumentError(f"{op}: `checkpoint_interval` needs a `step_counter` to count by.")
        with accessing(self.directory, op) as self.directory:
            self._listing = listing = Listing.read(self.directory, op)
        # If all that is listed has gone, a restore fails rather than let training start again.
        gone = listing.prefix(listing.latest) if listing.latest else None
        self._latest, self._made = listing.newest() or gone, time.time()

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix that it saved last, or else the directory's latest when it was made."""
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes that it manages, oldest first."""
        return list(filter(exists, map(self._listing.prefix, self._own(self._listing))))

    def _own(self, listing: Listing) -> list[str]:
        """Another manager's checkpoints, such as "best" beside "ckpt", are left alone."""
        pattern = rf"{re.escape(self.checkpoint_name)}--?\d+"
        return [name for name in listing.managed if re.fullmatch(pattern, os.path.basename(name))]

    def _step(self) -> int | None:
        if self.checkpoint_interval is None:
            return None
        return static_int(self.step_counter, "CheckpointManager", "step_counter")

    def save(
        self,
        checkpoint_number: object = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Save and return the prefix, or None if `checkpoint_interval` steps have not passed."""
        op, number = "CheckpointManager.save", checkpoint_number
        _check_call(op, options, _ADVICE)
        step, last = self._step(), self.last_checkpoint_step
        if step is not None and last is not None and self.checkpoint_interval is not None:  # noqa: SIM102
            if step == last or (check_interval and step < last + self.checkpoint_interval):
                return None
        number = None if number is None else static_int(number, op, "checkpoint_number")
        prefix = os.path.join(self.directory, self.checkpoint_name)
        self._latest, self._listing = self.checkpoint._save(op, prefix, number, self._enter)
        self.last_checkpoint_step = step
        return _written(self._latest, options)

    def sync(self) -> None:
        """Wait for saves to end, which they have when they return."""

    def _enter(self, listing: Listing) -> list[str]:
        listing.managed.pop(listing.latest, None)
        listing.managed[listing.latest] = time.time()
        listing.preserved, expired = listing.preserved or self._made, []
        hours = self.keep_checkpoint_every_n_hours
        for old in self._own(listing)[: -self.max_to_keep] if self.max_to_keep else ():
            if hours and listing.managed[old] - listing.preserved >= hours * 3600:
                listing.preserved = listing.managed.pop(old)
            else:
                expired.append(old)
        return expired

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint and return its prefix; with none, call `init_fn`."""
        if self._latest is not None:
            self.checkpoint.restore(self._latest)
            self.last_checkpoint_step = self._step()
        elif self.init_fn is not None:
            self.init_fn()
        return self._latest
