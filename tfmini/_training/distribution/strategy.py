"""Strategies: scopes, steps, and the ways back from a value for each replica to one."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tfmini._core import nest
from tfmini._core.context import context, setting
from tfmini._core.devices import Device, default_device, devices_of, find_device
from tfmini._core.dtypes import INEXACT
from tfmini._core.errors import ArgumentError, UnimplementedError, brief, must_be
from tfmini._core.indices import static_index, static_int
from tfmini._graph import autograph
from tfmini._graph.function import BoundFunction, Function
from tfmini._ops.random import state as random_state
from tfmini._ops.variables import Variable, VariableAggregation
from tfmini._training.distribution import clusters, inputs, turns, workers
from tfmini._training.distribution.collectives import ReduceOp, ReplicaContext, as_reduce_op
from tfmini._training.distribution.group import ReplicaGroup
from tfmini._training.distribution.reduction import copies, gathered, reduced
from tfmini._training.distribution.step import run_traced
from tfmini._training.distribution.values import PerReplica, regroup, select
from tfmini._training.distribution.workers import Workers


@dataclasses.dataclass(frozen=True)
class ValueContext:
    """What the function given to `experimental_distribute_values_from_function` is told.

    >>> tf.distribute.experimental.ValueContext(1, 4).replica_id_in_sync_group
    1
    """

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class StrategyExtended:
    """What optimizers use of a strategy, with `worker_devices`, `num_hosts` and the like.

    >>> v = tf.Variable(1)
    >>> int(tf.distribute.get_strategy().extended.update(v, lambda v, n: v.assign_add(n), (2,)))
    3
    """

    _global_batch_size = True  # a dataset's batch is split between the replicas

    def __init__(self, strategy: Strategy, group: ReplicaGroup) -> None:
        self._strategy, self._task_id = strategy, group.workers.rank
        self.worker_devices = tuple(device.name for device in group.devices)  # of this worker
        self.num_replicas_per_host, self.num_hosts = len(group.devices), group.workers.count
        self.should_checkpoint = self._task_id == 0  # as only the chief does

    def variable_created_in_scope(self, v: Variable) -> bool:
        """Whether `v` belongs to this strategy."""
        return (getattr(v, "_value", v)._strategy or _default()) is self._strategy

    def _in_multi_worker_mode(self) -> bool:
        return self.num_hosts > 1

    def colocate_vars_with(self, colocate_with_variable: Variable) -> AbstractContextManager[None]:
        """A `with` block whose variables belong to the same strategy as this one."""
        return setting(strategy=colocate_with_variable._strategy, replica=None)

    def reduce_to(
        self, reduce_op: object, value: object, destinations: object, options: object = None
    ) -> Any:
        """`strategy.reduce`, whose result serves every device."""
        return self._strategy.reduce(reduce_op, value, None)

    def batch_reduce_to(
        self, reduce_op: Any, value_destination_pairs: Any, options: object = None
    ) -> Any:
        return [self.reduce_to(reduce_op, *pair) for pair in value_destination_pairs]

    def update(
        self,
        var: Variable,
        fn: Callable[..., object],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
        group: bool = True,
    ) -> Any:
        """Call `fn(var, *args, **kwargs)`, whose arguments must be equal on all replicas."""
        if context.replica is not None:
            context.replica._check_owned(getattr(var, "_value", var))
        with setting(replica=None):
            result = fn(var, *args, **(kwargs or {}))
        return result if group else (result,)


class Strategy:
    """The base of all strategies: a set of replicas that run each step together.

    >>> isinstance(tf.distribute.get_strategy(), tf.distribute.Strategy)
    True
    """

    cluster_resolver: Any = None
    _should_use_with_coordinator = False

    def __init__(self, extended: ReplicaGroup) -> None:
        self._group, self._replica = extended, ReplicaContext(self)
        self.extended = StrategyExtended(self, extended)
        self._scope: dict[str, object] = {"strategy": self}  # what it sets in the context
        self._callers: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas there are, on all workers."""
        return self._group.size

    def _check_alone(self, op: str) -> None:
        if context.strategy not in (None, self):
            raise RuntimeError(
                f"{op}: this is the scope of another strategy, a "
                f"{type(context.strategy).__name__}. Leave that scope first."
            )

    def _check_outside_steps(self, op: str) -> None:
        self._check_alone(op)
        if context.replica is not None:
            raise RuntimeError(
                f"{op} works on all replicas, so it cannot be called inside a step. There, use "
                "tf.distribute.get_replica_context().all_reduce or all_gather."
            )

    @contextmanager
    def scope(self) -> Iterator[Strategy]:
        """A `with` block in which to make the variables and optimizers that steps change."""
        self._check_alone("strategy.scope")
        with setting(**self._scope):
            yield self

    def _adopt(self, variable: Variable) -> None:
        group, cell = self._group, variable._cell
        if variable.aggregation is VariableAggregation.MEAN and variable.dtype not in INEXACT:
            raise ArgumentError(
                f"Variable: {variable.name} is {variable.dtype.name}, and a mean over replicas is "
                "no whole number. Use aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA."
            )
        group.numbers[cell] = number = next(group.count)
        if group.workers.count > 1:  # every worker starts from the chief's value
            activity = f"making variable {number}, {cell.value!r}"
            cell.value = group.workers.from_chief(activity, {0: cell.value})[0]

    def run(
        self,
        fn: Callable[..., object],
        args: object = (),
        kwargs: object = None,
        options: object = None,
    ) -> Any:
        """Call `fn` on each replica, with that replica's part of every PerReplica argument."""
        self._check_outside_steps("strategy.run")
        if not callable(fn):
            raise must_be("strategy.run", "fn", fn, "callable")
        if not isinstance(args, list | tuple) or not isinstance(kwargs, Mapping | None):
            raise ArgumentError(
                f"strategy.run: `args` is {brief(args)} and `kwargs` is {brief(kwargs)}, but they "
                "must be a tuple and a dict. For one argument write args=(x,)."
            )
        function = fn._function if isinstance(fn, BoundFunction) else fn
        if isinstance(function, Function) and context.graph is None and self._group.size > 1:
            return self._caller(function)(function, tuple(args), dict(kwargs or {}))
        return self._run(fn, tuple(args), dict(kwargs or {}))

    def _caller(self, function: Function) -> Function:
        """An eager call with a tf.function is traced as if it stood in one."""
        if function not in self._callers:
            run: Any = functools.partial(self._run)
            run.__name__ = function._name
            self._callers[function] = Function(run, None, False, False, function._reduce_retracing)
        return self._callers[function]

    def _run(self, fn: Callable[..., object], args: object, kwargs: object) -> Any:
        group, eager = self._group, context.graph is None
        elsewhere = group.devices[0] is not default_device()
        if not eager and (group.size > 1 or elsewhere):
            return run_traced(self._replica, fn, (args, kwargs))
        rows = select((args, kwargs), len(group.devices), "strategy.run")
        with setting(strategy=self, replica=self._replica):
            if group.size > 1:
                bodies = [functools.partial(fn, *args, **kwargs) for args, kwargs in rows]
                with group.stepping():
                    group.agree(None)
                    return regroup(turns.run_in_turns(group, bodies), "strategy.run")
            with setting(device=group.devices[0] if elsewhere else context.device):
                return (fn if eager else autograph.converted(fn))(*rows[0][0], **rows[0][1])

    def reduce(self, reduce_op: object, value: object, axis: int | Sequence[int] | None) -> Any:
        """The sum or the mean over replicas, and with `axis` also along that axis or those axes."""
        self._check_outside_steps("strategy.reduce")
        mean = as_reduce_op(reduce_op, "strategy.reduce") is ReduceOp.MEAN
        axes = None if axis is None else static_index(axis, "strategy.reduce", "axis")
        return nest.map_structure(lambda leaf: reduced(self._group, leaf, mean, axes), value)

    def gather(self, value: object, axis: int) -> Any:
        """The values of all replicas, joined along `axis`."""
        self._check_outside_steps("strategy.gather")
        axis = static_int(axis, "strategy.gather", "axis")
        return nest.map_structure(lambda leaf: gathered(self._group, leaf, axis), value)

    def experimental_local_results(self, value: object) -> tuple[Any, ...]:
        """A tuple of `value` as each replica of this worker has it."""
        value = nest.map_structure(functools.partial(copies, self._group), value)
        if not (isinstance(value, PerReplica) or nest.is_nested(value)):
            return (value,)
        return tuple(select(value, len(self._group.devices), "experimental_local_results"))

    def experimental_distribute_dataset(self, dataset: object, options: object = None) -> Any:
        """Split each batch of `dataset` between all replicas. Every row goes to exactly one."""
        return inputs.distributed(self._group, dataset, "experimental_distribute_dataset", True)

    def distribute_datasets_from_function(self, dataset_fn: Any, options: object = None) -> Any:
        """Deal the batches of `dataset_fn(input_context)` to this worker's replicas, one each."""
        group, op = self._group, "distribute_datasets_from_function"
        told = inputs.InputContext(group.workers.count, group.workers.rank, group.size)
        return inputs.distributed(group, dataset_fn(told), op, False)

    def experimental_distribute_values_from_function(self, value_fn: Any) -> Any:
        """What `value_fn(value_context)` gives for each replica, to pass to `run`."""
        values = [value_fn(ValueContext(id, self._group.size)) for id in self._group.ids]
        return regroup(values, "experimental_distribute_values_from_function")

    def __deepcopy__(self, memo: object) -> Strategy:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a pickled variable belongs to no strategy


class _Default(Strategy):
    """One replica, and no scope: what get_strategy gives outside every other."""

    def __init__(self) -> None:
        super().__init__(ReplicaGroup([default_device()], Workers()))
        self._scope = {}

    def _run(self, fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return (fn if context.graph is None else autograph.converted(fn))(*args, **kwargs)


_default = functools.cache(_Default)


class OneDeviceStrategy(Strategy):
    """One replica, on `device`, where the variables and ops of its scope are too.

    >>> strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    >>> int(strategy.run(lambda x: x + 1, args=(tf.constant(1),)))
    2
    """

    def __init__(self, device: Any) -> None:
        super().__init__(ReplicaGroup([find_device(device)], Workers()))
        self._scope["device"] = self._group.devices[0]


class MirroredStrategy(Strategy):
    """A replica on each of `devices`: by default on every accelerator, or else every CPU device.

    >>> strategy = tf.distribute.MirroredStrategy()
    >>> batches = strategy.experimental_distribute_dataset(tf.data.Dataset.range(7).batch(7))
    >>> squares = strategy.run(lambda x: x * x, args=(next(iter(batches)),))
    >>> int(strategy.reduce("SUM", squares, axis=0))
    91

    XLA chooses how devices communicate, whichever `cross_device_ops` is given.
    """

    def __init__(self, devices: Sequence[Any] | None = None, cross_device_ops: Any = None) -> None:
        if not isinstance(cross_device_ops, clusters.CrossDeviceOps | None):
            raise UnimplementedError(
                f"MirroredStrategy: `cross_device_ops` is {brief(cross_device_ops)}. Leave it out, "
                "since XLA chooses how devices communicate."
            )
        found = []
        if isinstance(devices, list | tuple | None):  # a list of a machine's GPUs may be empty
            found = [*map(find_device, devices or ())] or [*devices_of(default_device().type)]
        if len(set(found)) != len(found) or len({device.type for device in found}) != 1:
            wanted = 'a list of different devices of one type, such as ["GPU:0", "GPU:1"]'
            raise must_be("MirroredStrategy", "devices", devices, wanted)
        super().__init__(ReplicaGroup(found, Workers()))


def _across_workers(op: str, devices: Sequence[Device], peers: Workers) -> ReplicaGroup:
    if peers.count > 1:
        # Shuffles without a seed take the chief's keys, so that all split the same batches.
        mine = [{0: random_state.pipeline_keys.value}]
        found = peers.share("making the strategy", len(devices), mine)
        if len(set(counts := [count for count, _ in found])) > 1:
            raise ArgumentError(
                f"{op}: the workers have {counts} devices, but must all have as many. Hide some, "
                "as with CUDA_VISIBLE_DEVICES."
            )
        random_state.pipeline_keys.value = found[0][1][0][0]
    return ReplicaGroup(devices, peers)


class MultiWorkerMirroredStrategy(Strategy):
    """A replica on each device of every process that the environment variable TF_CONFIG lists.

    Make it before any op runs. Without TF_CONFIG it spans the processes that JAX has joined, as on
    a TPU pod, or else this one.

    >>> tf.distribute.MultiWorkerMirroredStrategy().cluster_resolver.task_id is None
    True
    """

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        op, resolver = "MultiWorkerMirroredStrategy", clusters.TFConfigClusterResolver
        if not isinstance(cluster_resolver, resolver | None) or communication_options is not None:
            raise UnimplementedError(
                f"{op}: TF_CONFIG gives the cluster, and XLA chooses how it communicates. Leave "
                "`cluster_resolver` and `communication_options` out."
            )
        self.cluster_resolver = cluster_resolver or resolver()
        peers = workers.connect(self.cluster_resolver._cluster)
        super().__init__(_across_workers(op, devices_of(default_device().type), peers))


class TPUStrategy(Strategy):
    """A replica on each TPU core. On a pod, run the same program on every host.

    >>> isinstance(tf.distribute.get_strategy(), tf.distribute.TPUStrategy)
    False
    """

    def __init__(
        self,
        tpu_cluster_resolver: Any = None,
        experimental_device_assignment: Any = None,
        experimental_spmd_xla_partitioning: bool = False,
    ) -> None:
        if experimental_device_assignment is not None or experimental_spmd_xla_partitioning:
            raise UnimplementedError(
                "TPUStrategy: each replica has one core. Leave `experimental_device_assignment` "
                "and `experimental_spmd_xla_partitioning` out."
            )
        self.cluster_resolver, op = tpu_cluster_resolver, "TPUStrategy"
        super().__init__(_across_workers(op, clusters.tpus(op), workers.of_this_job()))


def get_strategy() -> Strategy:
    """The strategy whose scope or step this is, or else the default one, which has one replica.

    >>> tf.distribute.get_strategy().num_replicas_in_sync
    1
    """
    return context.strategy or _default()


def has_strategy() -> bool:
    """Whether this is the scope or a step of a strategy other than the default one.

    >>> tf.distribute.has_strategy()
    False
    """
    return context.strategy is not None


def get_replica_context() -> ReplicaContext | None:
    """The context of this step's replica. It is None in a strategy's scope outside `run`.

    >>> int(tf.distribute.get_replica_context().replica_id_in_sync_group)
    0
    """
    return _default()._replica if context.strategy is None else context.replica


def in_cross_replica_context() -> bool:
    """Whether this is a strategy's scope, outside `run`.

    >>> tf.distribute.in_cross_replica_context()
    False
    """
    return get_replica_context() is None
