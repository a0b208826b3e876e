"""The processes of a job: how they find each other, and how they compare notes."""

from __future__ import annotations

import atexit
import functools
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np

from tfmini._core.dtypes import as_dtype, variant
from tfmini._core.errors import (
    AbortedError,
    ArgumentError,
    FailedPreconditionError,
    UnavailableError,
    UnimplementedError,
    brief,
)
from tfmini._core.values import Concrete
from tfmini._io.arrays import decode, encode
from tfmini._training.distribution.coordinator import locate

_OP = "MultiWorkerMirroredStrategy"
_EXAMPLE = (
    '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
)
_LOOPBACK = (
    " On the CPU a worker listens at its host name's address: in /etc/hosts, give that name the "
    "host's real address in place of 127.0.1.1."
)
_FAILED = "failed"
_FIRST_ROUND = 1024  # bytes: a message that fits takes one collective, and a longer one two
_SILENCE = 60  # seconds after which a worker counts as dead

Row = dict[Any, Concrete]  # what one replica contributes


class Cluster:
    """What TF_CONFIG says, but for a `kind` or an `index` of task. The chief's address is first."""

    def __init__(self, kind: str | None, index: int | None) -> None:
        text = os.environ.get("TF_CONFIG") or "{}"
        try:
            config = json.loads(text)
            self.jobs = jobs = config.get("cluster", {})
            if jobs.keys():
                kind = kind or config["task"]["type"]
                index = int(config["task"]["index"] if index is None else index)
            tasks = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, ())))]
            self.task, self.addresses = (kind, index), [jobs[job][i] for job, i in tasks]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ArgumentError(f"{_OP}: TF_CONFIG is {brief(text)}. Write {_EXAMPLE}.") from None
        if other := sorted(set(jobs) - {"chief", "worker"}):
            raise UnimplementedError(
                f"{_OP}: TF_CONFIG has the jobs {other}. Use chief and worker."
            )
        for address in self.addresses:
            found = re.fullmatch(r"\S+:(\d+)", address) if isinstance(address, str) else None
            if not found or not 0 < int(found[1]) < 2**16:
                raise ArgumentError(f'{_OP}: TF_CONFIG lists {brief(address)}. Write "host:port".')
        if jobs and self.task not in tasks:
            raise ArgumentError(
                f"{_OP}: TF_CONFIG makes this process {kind} {index}, but has only {tasks}."
            )
        self.rank = next((at for at, task in enumerate(tasks) if task == self.task), 0)


def connect(cluster: Cluster) -> Workers:
    """Start jax.distributed, unless the program has done that itself."""
    if not cluster.addresses:
        return of_this_job()
    if len(cluster.addresses) > 1 and not jax.distributed.is_initialized():
        address, bound = locate(cluster.addresses, cluster.rank, _OP)
        try:
            jax.distributed.initialize(
                coordinator_address=address,
                coordinator_bind_address=bound,
                num_processes=len(cluster.addresses),
                process_id=cluster.rank,
                cluster_detection_method="deactivate",
                heartbeat_timeout_seconds=_SILENCE,
            )
        except RuntimeError as error:
            raise FailedPreconditionError(
                f"{_OP}: cannot join the job at {address}. Make the strategy before "
                f"any op runs and any device is listed. JAX says: {error}"
            ) from None
    if (jax.process_count(), jax.process_index()) != (len(cluster.addresses), cluster.rank):
        raise FailedPreconditionError(
            f"{_OP}: JAX runs as process {jax.process_index()} of {jax.process_count()}, but "
            f"TF_CONFIG says {cluster.rank} of {len(cluster.addresses)}. Make them agree."
        )
    return of_this_job()


@functools.cache
def of_this_job() -> Workers:
    """The processes that JAX has joined: by `connect`, by the program's call, or on a TPU pod."""
    workers = Workers(jax.process_count(), jax.process_index())
    atexit.register(workers.leave)
    return workers


class Workers:
    """The processes that run one strategy. With only one, no method does anything costly."""

    def __init__(self, count: int = 1, rank: int = 0) -> None:
        self.count, self.rank = count, rank
        self.lost = ""  # why no collective can work any more

    @contextmanager
    def in_touch(self) -> Iterator[None]:
        """Around a collective and the wait for it."""
        if not self.lost:
            try:
                yield
                return
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                if self.count == 1:
                    raise
                self.lost = f"JAX says: {error}" + _LOOPBACK * ("[127.0.1.1]" in str(error))
            except KeyboardInterrupt:
                self.lost = "This one was interrupted in a collective." * (self.count > 1)
                raise
        raise UnavailableError(
            f"Worker {self.rank} has lost touch with another worker, which has probably died. "
            f"Start all workers again, and restore the last checkpoint. {self.lost}"
        )

    def share(self, activity: str, note: object = None, rows: Sequence[Row] = ()) -> list[Any]:
        """Every worker's (note, rows), if all of them are busy with the same activity."""
        if self.count == 1:
            return [(note, rows)]
        messages = [_unpacked(data) for data in self._all_gather(_packed(activity, note, rows))]
        for rank, (theirs, why, _) in enumerate(messages):
            if theirs == _FAILED != activity:
                raise PeerError(f"Worker {rank} has failed with {why}")
        for rank, (theirs, _, _) in enumerate(messages):
            if theirs != activity != _FAILED:
                raise PeerError(
                    f"Worker {self.rank} is at {activity}, but worker {rank} is at {theirs}. All "
                    "workers must make the same calls of the strategy, in the same order."
                )
        return [message[1:] for message in messages]

    def rows(self, activity: str, rows: Sequence[Row]) -> list[Row]:
        """The rows of all replicas, given those of this worker's."""
        return [row for _, theirs in self.share(activity, None, rows) for row in theirs]

    def from_chief(self, activity: str, row: Row) -> Row:
        """The chief's row. Those of the others are not sent."""
        return self.rows(activity, [] if self.rank else [row])[0]

    def notes(self, activity: str, note: object) -> list[Any]:
        return [theirs for theirs, _ in self.share(activity, note)]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error in the block answers the others' next `share`, so that they raise too."""
        try:
            yield
        except Exception as error:
            if not (self.lost or isinstance(error, PeerError)):
                self.share(_FAILED, f"{type(error).__name__}: {error}")
            raise

    def leave(self) -> None:
        """At exit, wait for the others, and tell any that still calls that this one has ended."""
        while not self.lost:
            with suppress(PeerError, UnavailableError):
                self.share("the end of its program")
                return
        # JAX's own exit handler would wait for the dead worker, and then abort.
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(1)

    def _all_gather(self, data: bytes) -> list[bytes]:
        data = len(data).to_bytes(8, "little") + data
        found = self._round(data, _FIRST_ROUND)
        ends = [8 + int.from_bytes(each[:8], "little") for each in found]
        if max(ends) > _FIRST_ROUND:
            found = self._round(data, 1 << (max(ends) - 1).bit_length())  # few sizes, few compiles
        return [each[8:end] for each, end in zip(found, ends)]

    def _round(self, data: bytes, size: int) -> list[bytes]:
        from jax.experimental.multihost_utils import process_allgather

        padded = np.frombuffer(data[:size].ljust(size, b"\0"), np.uint8)
        with self.in_touch():
            return [row.tobytes() for row in process_allgather(padded)]


class PeerError(AbortedError):
    """Every worker has seen that the workers cannot go on with this call."""


def _packed(activity: str, note: object, rows: Sequence[Row]) -> bytes:
    """A line of JSON, then the values' bytes: a collective needs one shape from all workers."""
    if any(value.dtype is variant for row in rows for value in row.values()):
        raise ArgumentError(f"{activity}: a dataset or a TensorArray cannot go to another worker.")
    parts = [[encode(v.numpy()).tobytes() for v in row.values()] for row in rows]
    layout = [
        [(key, v.dtype.name, v.shape, len(part)) for (key, v), part in zip(row.items(), its)]
        for row, its in zip(rows, parts)
    ]
    head = json.dumps([activity, note, layout]).encode()
    return b"".join([head, b"\n", *itertools.chain.from_iterable(parts)])


def _unpacked(data: bytes) -> tuple[str, Any, list[Row]]:
    file = io.BytesIO(data)

    def value(name: str, shape: list[int], size: int) -> Concrete:
        stored = np.frombuffer(file.read(size), np.uint8)
        return Concrete.of(decode(stored, as_dtype(name), shape), as_dtype(name))

    activity, note, layout = json.loads(file.readline())
    return activity, note, [{key: value(*rest) for key, *rest in row} for row in layout]
