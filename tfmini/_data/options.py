"""tf.data.Options. Of all its settings, only the policy of sharding can change the elements."""

from __future__ import annotations

import copy
import enum
from typing import Any, ClassVar, Self

from tfmini._core.errors import ArgumentError, brief, must_be


class AutoShardPolicy(enum.IntEnum):
    """How the workers of a strategy share a dataset. With OFF, each reads all of it.

    >>> tf.data.Options().experimental_distribute.auto_shard_policy
    <AutoShardPolicy.AUTO: 0>
    """

    OFF, AUTO, FILE, DATA, HINT = range(-1, 4)


class ExternalStatePolicy(enum.Enum):
    """What saving an iterator does about outside state. tfmini saves none, and never fails.

    >>> tf.data.Options().experimental_external_state_policy is None
    True
    """

    WARN, IGNORE, FAIL = range(3)


class AutotuneAlgorithm(enum.Enum):
    """TensorFlow's ways to tune parallelism. tfmini has one of its own.

    >>> tf.data.Options().autotune.autotune_algorithm is None
    True
    """

    DEFAULT, HILL_CLIMB, GRADIENT_DESCENT, MAX_PARALLELISM, STAGE_BASED = range(5)


class _Settings:
    """Named settings, each of one type. One whose type is a _Settings is a group of them."""

    _TYPES: ClassVar[dict[str, type]] = {}
    _OLD_NAMES: ClassVar[dict[str, str]] = {}
    _DEFAULTS: ClassVar[dict[str, object]] = {}

    def _named(self, name: str) -> tuple[str, type]:
        name = self._OLD_NAMES.get(name, name)
        if name not in self._TYPES:
            raise AttributeError(
                f"{type(self).__name__} has no `{name}`, only {', '.join(self._TYPES)}."
            )
        return name, self._TYPES[name]

    def __getattr__(self, name: str) -> Any:
        name, kind = self._named(name)
        if issubclass(kind, _Settings):
            return vars(self).setdefault(name, kind())
        return vars(self).get(name, self._DEFAULTS.get(name))

    def __setattr__(self, name: str, value: object) -> None:
        name, kind = self._named(name)
        if value is None:
            vars(self).pop(name, None)
        elif isinstance(value, kind):
            vars(self)[name] = value
        else:
            raise must_be(type(self).__name__, name, value, f"a {kind.__name__} or None")

    def __eq__(self, other: object) -> bool:
        same = type(other) is type(self)
        return same and all(getattr(self, name) == getattr(other, name) for name in self._TYPES)

    def _merged(self, other: Self) -> Self:
        made = copy.deepcopy(self)
        for name, value in vars(other).items():
            group = isinstance(value, _Settings)
            setattr(made, name, getattr(self, name)._merged(value) if group else value)
        return made


class AutotuneOptions(_Settings):
    """Settings of TensorFlow's tuner, which are kept and change nothing.

    >>> tf.data.Options().autotune.enabled = False
    """

    _TYPES: ClassVar = {
        "enabled": bool,
        "autotune_algorithm": AutotuneAlgorithm,
        **dict.fromkeys(("cpu_budget", "ram_budget"), int),
        **dict.fromkeys(("initial_parallelism", "min_parallelism"), int),
    }


class DistributeOptions(_Settings):
    """How a strategy distributes the dataset.

    >>> sharing = tf.data.Options().experimental_distribute
    >>> sharing.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    """

    _TYPES: ClassVar = {"auto_shard_policy": AutoShardPolicy, "num_devices": int}
    _DEFAULTS: ClassVar = {"auto_shard_policy": AutoShardPolicy.AUTO}


class OptimizationOptions(_Settings):
    """Switches of TensorFlow's rewrites of a pipeline, which are kept and change nothing.

    >>> tf.data.Options().experimental_optimization.map_fusion = True
    """

    _TYPES: ClassVar = dict.fromkeys(
        """apply_default_optimizations filter_fusion filter_parallelization inject_prefetch
        map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
        parallel_batch seq_interleave_prefetch shuffle_and_repeat_fusion""".split(),  # noqa: SIM905
        bool,
    )


class ServiceOptions(_Settings):
    """A setting of TensorFlow's data service, which is kept and changes nothing.

    >>> tf.data.Options().experimental_service.pinned = False
    """

    _TYPES: ClassVar = {"pinned": bool}


class ThreadingOptions(_Settings):
    """Sizes of TensorFlow's thread pools, which are kept and change nothing.

    >>> tf.data.Options().threading.private_threadpool_size = 8
    """

    _TYPES: ClassVar = {"max_intra_op_parallelism": int, "private_threadpool_size": int}


class Options(_Settings):
    """Settings for `with_options`. `deterministic = False` permits another order; none is used.

    >>> options = tf.data.Options()
    >>> options.deterministic = False
    >>> tf.data.Dataset.range(3).with_options(options).batch(2).options().deterministic
    False
    """

    _TYPES: ClassVar = {
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "deterministic": bool,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_service": ServiceOptions,
        "experimental_slack": bool,
        "experimental_symbolic_checkpoint": bool,
        "experimental_warm_start": bool,
        "framework_type": list,
        "threading": ThreadingOptions,
    }
    _OLD_NAMES: ClassVar = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }

    def merge(self, options: Options) -> Options:
        """New options with the settings of both. Where both have one, that of `options` holds."""
        if not isinstance(options, Options):
            raise ArgumentError(f"`options` is {brief(options)}, but must be a tf.data.Options.")
        return self._merged(options)
