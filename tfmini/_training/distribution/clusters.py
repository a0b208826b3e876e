"""What the first lines of a distributed script name: clusters, TPUs and ways to communicate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tfmini._core.devices import devices_of
from tfmini._core.errors import ArgumentError, UnimplementedError, brief, must_be
from tfmini._training.distribution import workers


class ClusterSpec:
    """The addresses of each job's tasks.

    >>> tf.train.ClusterSpec({"worker": ["a:1", "b:1"]}).task_address("worker", 1)
    'b:1'
    """

    def __init__(
        self, cluster: ClusterSpec | Mapping[str, Sequence[str] | Mapping[int, str]]
    ) -> None:
        jobs = cluster._jobs if isinstance(cluster, ClusterSpec) else cluster
        if not isinstance(jobs, Mapping) or not all(
            isinstance(tasks, list | tuple | Mapping) for tasks in jobs.values()
        ):
            wanted = "a dict with a list of addresses for each job"
            raise must_be("ClusterSpec", "cluster", cluster, wanted)
        self._jobs: dict[str, dict[int, str]] = {
            job: dict(tasks.items() if isinstance(tasks, Mapping) else enumerate(tasks))
            for job, tasks in jobs.items()
        }

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def _tasks(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ArgumentError(f"ClusterSpec: there is no job {job_name!r}, only {self.jobs}.")
        return self._jobs[job_name]

    def num_tasks(self, job_name: str) -> int:
        """How many tasks a job has."""
        return len(self._tasks(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        """The numbers of a job's tasks."""
        return sorted(self._tasks(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        """Where one task listens."""
        if task_index not in self._tasks(job_name):
            raise ArgumentError(f"ClusterSpec: the job {job_name!r} has no task {task_index}.")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """A job's addresses, with None for a number that no task has."""
        tasks = self._tasks(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def as_dict(self) -> dict[str, Any]:
        """The constructor's argument."""
        listed = {job: self.job_tasks(job) for job in self._jobs}
        return {job: dict(self._jobs[job]) if None in t else t for job, t in listed.items()}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterSpec) and self._jobs == other._jobs

    def __repr__(self) -> str:
        return f"ClusterSpec({self.as_dict()})"


@dataclass(eq=False, repr=False)
class TFConfigClusterResolver:
    """The cluster that the environment variable TF_CONFIG describes, and this process's task.

    >>> tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
    ClusterSpec({})
    """

    task_type: str | None = None
    task_id: int | None = None
    rpc_layer: str | None = None
    environment: str | None = None

    def __post_init__(self) -> None:
        self._cluster = workers.Cluster(self.task_type, self.task_id)
        self.task_type, self.task_id = self._cluster.task

    def cluster_spec(self) -> ClusterSpec:
        """The jobs and their addresses."""
        return ClusterSpec(self._cluster.jobs)


def tpus(op: str) -> Sequence[Any]:
    if not devices_of("TPU"):
        raise ArgumentError(
            f"{op}: JAX finds no TPU. On a TPU VM, install tfmini's `tpu` extra. Elsewhere use "
            "MirroredStrategy."
        )
    return devices_of("TPU")


class TPUClusterResolver:
    """The TPUs of this machine. Without any, it raises ValueError, as scripts expect."""

    task_type = "worker"

    def __init__(
        self,
        tpu: str | None = None,
        zone: str | None = None,
        project: str | None = None,
        job_name: str = "worker",
        coordinator_name: str | None = None,
        coordinator_address: str | None = None,
        credentials: Any = "default",
        service: Any = None,
        discovery_url: str | None = None,
    ) -> None:
        if tpu not in (None, "", "local"):  # the other arguments only say how to find a remote one
            raise ArgumentError(
                f"TPUClusterResolver: `tpu` is {brief(tpu)}, but tfmini drives no remote TPU. Run "
                'the script on each host of the TPU VM, with tpu="local".'
            )
        tpus("TPUClusterResolver")
        self.task_id = workers.of_this_job().rank

    @classmethod
    def connect(
        cls, tpu: str | None = None, zone: str | None = None, project: str | None = None
    ) -> Self:
        """The same as the constructor."""
        return cls(tpu, zone, project)

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        """For any task the empty string, which stands for this machine."""
        return ""

    def get_master(self) -> str:
        return self.master()

    def cluster_spec(self) -> ClusterSpec:
        """An empty cluster: a pod's hosts find each other through the TPU runtime."""
        return ClusterSpec({})


def experimental_connect_to_cluster(
    cluster_spec_or_resolver: Any,
    job_name: str = "localhost",
    task_index: int = 0,
    protocol: str | None = None,
    make_master_device_default: bool = True,
    cluster_device_filters: Any = None,
) -> None:
    """Accept a cluster with no remote task, as a TPUClusterResolver's is.

    >>> tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({}))
    """
    given = cluster_spec_or_resolver
    if ClusterSpec(given.cluster_spec() if hasattr(given, "cluster_spec") else given):
        raise UnimplementedError(
            "experimental_connect_to_cluster: tfmini runs no op on another host. Start the program "
            "on each, with MultiWorkerMirroredStrategy."
        )


def initialize_tpu_system(cluster_resolver: TPUClusterResolver | None = None) -> None:
    """Start JAX's TPU runtime, or raise ValueError. TensorFlow's also returns a topology."""
    tpus("initialize_tpu_system")


class CrossDeviceOps:
    """A way for devices to sum gradients. All give one result, and XLA chooses for itself.

    >>> isinstance(tf.distribute.NcclAllReduce(), tf.distribute.CrossDeviceOps)
    True
    """


class NcclAllReduce(CrossDeviceOps):
    """For MirroredStrategy's `cross_device_ops`. XLA uses NCCL on GPUs, and packs by itself.

    >>> _ = tf.distribute.MirroredStrategy(cross_device_ops=tf.distribute.NcclAllReduce())
    """

    def __init__(self, num_packs: int = 1) -> None:
        if num_packs < 0:
            raise ArgumentError(f"{type(self).__name__}: `num_packs` is {num_packs}, below 0.")


class HierarchicalCopyAllReduce(NcclAllReduce):
    """The same as NcclAllReduce here.

    >>> _ = tf.distribute.HierarchicalCopyAllReduce(num_packs=2)
    """


class ReductionToOneDevice(CrossDeviceOps):
    """The same as NcclAllReduce here.

    >>> _ = tf.distribute.ReductionToOneDevice("CPU:0")
    """

    def __init__(self, reduce_to_device: Any = None, accumulation_fn: Any = None) -> None:
        if accumulation_fn is not None:
            raise UnimplementedError("ReductionToOneDevice: XLA adds. Leave `accumulation_fn` out.")
