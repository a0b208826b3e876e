"""The settings of a script's first lines: threads, the graph optimiser, logging, the build."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from importlib import metadata

from tfmini._core.errors import ArgumentError
from tfmini._core.indices import static_int
from tfmini._engine import device_config
from tfmini._engine.settings import set_engine, settings

_threads = {"inter": 0, "intra": 0}
_optimizer = {"disable_model_pruning": False, "disable_meta_optimizer": False}
_before_jit: list[str] = []  # the engine, while set_jit holds


def _count(op: str, num_threads: int) -> int:
    if (count := static_int(num_threads, op, "num_threads")) < 0:
        raise ArgumentError(f"{op}: `num_threads` is {count}. Pass 1 or more, or 0 for one a core.")
    return count


def get_intra_op_parallelism_threads() -> int:
    """The count that was set, or 0 for one thread a core."""
    return _threads["intra"]


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Size XLA's pool of threads on the CPU. Call it before any op."""
    op = "set_intra_op_parallelism_threads"
    if (count := _count(op, num_threads)) != _threads["intra"]:
        device_config.require_unused(op, restarts=True)
        _threads["intra"] = count
        os.environ["PJRT_NPROC"] = str(count or os.cpu_count())
        device_config.restart()


def get_inter_op_parallelism_threads() -> int:
    """The count that was set, or 0."""
    return _threads["inter"]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """With 1, the parts of a padded batch take turns. Other counts leave them side by side."""
    _threads["inter"] = _count("set_inter_op_parallelism_threads", num_threads)


def get_jit() -> str:
    """The word "autoclustering" if set_jit is on, and else an empty string."""
    return "autoclustering" if _before_jit else ""


def set_jit(enabled: bool | str) -> None:
    """Compile every program at its first call, as tf.config.set_engine("xla") does."""
    if enabled in (True, "autoclustering") and not _before_jit:
        _before_jit.append(settings.engine)
        set_engine("xla")
    elif enabled not in (True, "autoclustering") and _before_jit:
        set_engine(_before_jit.pop())


def get_experimental_options() -> dict[str, bool]:
    """The options that were set."""
    return dict(_optimizer)


def set_experimental_options(options: Mapping[str, bool]) -> None:
    """Keep options for the getter. They have no effect, as tfmini has no Grappler."""
    _optimizer.update(options)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """It has no effect, as AutoGraph logs nothing. tf.autograph.to_code shows a conversion."""


def is_built_with_cuda() -> bool:
    """Whether JAX's CUDA plugin is installed.

    >>> tf.test.is_built_with_cuda() in (True, False)
    True
    """
    return bool(get_build_info()["is_cuda_build"])


def is_built_with_rocm() -> bool:
    """Whether JAX's ROCm plugin is installed."""
    return bool(get_build_info()["is_rocm_build"])


def is_built_with_gpu_support() -> bool:
    """Whether JAX's CUDA or ROCm plugin is installed."""
    return is_built_with_cuda() or is_built_with_rocm()


def is_built_with_xla() -> bool:
    """True, as XLA is the engine."""
    return True


def get_build_info() -> dict[str, bool | str]:
    """Which of JAX's GPU plugins are installed, with the major version of CUDA if one is for it."""
    names = " ".join(plugin.name for plugin in metadata.entry_points(group="jax_plugins"))
    version = {"cuda_version": found[1]} if (found := re.search(r"cuda(\d+)", names)) else {}
    kinds = {f"is_{kind}_build": kind in names for kind in ("cuda", "rocm", "tensorrt")}
    return {**kinds, **version}
