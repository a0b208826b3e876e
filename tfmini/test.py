"""A base class for tests, a check of gradients, and questions about the GPU."""

from tfmini._autodiff.finite_differences import compute_gradient
from tfmini._core import missing as _missing
from tfmini._engine.device_config import gpu_device_name, is_built_with_cuda, is_gpu_available

__getattr__, __dir__ = _missing.namespace(
    __name__, dict.fromkeys(["TestCase", "main"], "tfmini._testing")
)
