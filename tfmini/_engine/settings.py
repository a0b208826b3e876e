"""Process-wide choices about how ops and functions run."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Hashable, Iterable
from typing import Any, Literal

from tfmini._core.devices import PRECISION, Device, current_device
from tfmini._core.errors import brief
from tfmini._engine.compiler import DETERMINISTIC

_ON_CPU = {
    # Convolutions stay on Eigen: YNNPACK's take up to twice as long.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
    # JAX 0.10 would drop barriers before it fuses.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}


class _Settings:
    engine = "auto"
    checks: bool | Literal["deferred"] = True
    tensor_float_32 = True
    deterministic = logs_placement = functions_run_eagerly = False

    def __init__(self) -> None:
        self.dependents: weakref.WeakSet[Any] = weakref.WeakSet()  # caches that assume the above

    def changed(self) -> None:
        for cache in list(self.dependents):
            cache.reconsider()

    def program_key(self) -> Hashable:
        """Those that change what is compiled."""
        return self.checks, self.tensor_float_32, self.deterministic

    def matmul_precision(self, device: Device) -> str | None:
        """That of float32 products: what JAX is set to, or else the device's own or the fullest."""
        return PRECISION.value or (
            None if self.tensor_float_32 or device.type == "CPU" else "highest"
        )

    def compiler_options(self, device: Device) -> dict[str, bool | int | str]:
        if device.type == "CPU":
            return dict(_ON_CPU)
        exact = self.deterministic and device.type == "GPU"
        return {DETERMINISTIC: True} if exact else {}


settings = _Settings()


def _change(name: str, value: object) -> None:
    if getattr(settings, name) != value:
        setattr(settings, name, value)
        settings.changed()


def set_engine(engine: str) -> None:
    """Choose "xla" to compile every program, or "auto" to run on NumPy until compiling pays.

    >>> tf.config.set_engine("auto")
    """
    if engine not in ("auto", "xla"):
        raise ValueError(f'set_engine: `engine` is {brief(engine)}, but must be "auto" or "xla".')
    _change("engine", engine)


def set_runtime_checks(enabled: bool | Literal["deferred"]) -> None:
    """Turn off, for speed, the checks of indices and divisors and the tf.debugging assertions.

    Without them, a bad value gives an unspecified result. With "deferred", a compiled call does not
    wait for its checks: a failure is raised when this thread next reads a tensor from a device,
    and by then the failed call and later ones may have changed variables.

    >>> tf.config.set_runtime_checks(True)
    """
    if not isinstance(enabled, bool) and enabled != "deferred":
        raise TypeError(
            f'set_runtime_checks: `enabled` is {brief(enabled)}, but must be a bool or "deferred".'
        )
    _change("checks", enabled)


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make every tf.function call its Python body, for debugging.

    >>> tf.config.run_functions_eagerly(False)
    """
    settings.functions_run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """Whether tf.config.run_functions_eagerly is on.

    >>> tf.config.functions_run_eagerly()
    False
    """
    return settings.functions_run_eagerly


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Turn off the rounding of float32 products' inputs: to TF32 on a GPU, to bfloat16 on a TPU.

    >>> tf.config.experimental.enable_tensor_float_32_execution(True)
    """
    _change("tensor_float_32", bool(enabled))


def tensor_float_32_execution_enabled() -> bool:
    """Whether accelerators may round the inputs of float32 products.

    >>> tf.config.experimental.enable_tensor_float_32_execution(True)
    >>> tf.config.experimental.tensor_float_32_execution_enabled()
    True
    """
    return settings.tensor_float_32


def enable_op_determinism() -> None:
    """Have a GPU give the same bits on every run, as CPUs and TPUs do. It costs some speed."""
    _change("deterministic", True)


def set_log_device_placement(enabled: bool) -> None:
    """Write to sys.stderr where each op and each piece of a function runs, once for each shape.

    >>> tf.debugging.set_log_device_placement(False)
    """
    _change("logs_placement", bool(enabled))


def get_log_device_placement() -> bool:
    """Whether set_log_device_placement is on.

    >>> tf.debugging.get_log_device_placement()
    False
    """
    return settings.logs_placement


def log_placement(ops: Iterable[str]) -> None:
    for name in ops:
        print(f"Executing op {name} in device {current_device().name}", file=sys.stderr)
