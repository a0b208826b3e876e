"""A base class for tests, a check of gradients, and questions about the GPU."""

import typing as _typing

from tfmini._autodiff.finite_differences import compute_gradient
from tfmini._engine.device_config import gpu_device_name, is_gpu_available
from tfmini._engine.options import (
    is_built_with_cuda,
    is_built_with_gpu_support,
    is_built_with_rocm,
    is_built_with_xla,
)

if _typing.TYPE_CHECKING:
    from tfmini._testing import TestCase, disable_with_predicate, main
