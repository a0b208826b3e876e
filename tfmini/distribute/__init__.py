"""Data-parallel training, on several devices and several hosts."""

from tfmini._training.distribution.clusters import (
    CrossDeviceOps,
    HierarchicalCopyAllReduce,
    NcclAllReduce,
    ReductionToOneDevice,
)
from tfmini._training.distribution.collectives import ReduceOp, ReplicaContext
from tfmini._training.distribution.inputs import (
    DistributedDataset,
    DistributedIterator,
    InputContext,
)
from tfmini._training.distribution.strategy import (
    MirroredStrategy,
    MultiWorkerMirroredStrategy,
    OneDeviceStrategy,
    Strategy,
    StrategyExtended,
    TPUStrategy,
    get_replica_context,
    get_strategy,
    has_strategy,
    in_cross_replica_context,
)
from tfmini._training.distribution.values import DistributedValues
from tfmini.distribute import cluster_resolver, experimental
