"""Older spellings of the strategies."""

from tfmini._training.distribution import strategy as _strategy
from tfmini._training.distribution.strategy import ValueContext


class MultiWorkerMirroredStrategy(_strategy.MultiWorkerMirroredStrategy):
    """tf.distribute.MultiWorkerMirroredStrategy. XLA chooses how the workers communicate."""

    def __init__(self, communication: object = "AUTO", cluster_resolver: object = None) -> None:
        super().__init__(cluster_resolver, None if communication == "AUTO" else communication)


class TPUStrategy(_strategy.TPUStrategy):
    """tf.distribute.TPUStrategy."""

    def __init__(
        self, tpu_cluster_resolver: object = None, device_assignment: object = None
    ) -> None:
        super().__init__(tpu_cluster_resolver, device_assignment)
