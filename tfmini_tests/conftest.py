"""Every test runs on four virtual CPU devices, and leaves tfmini's settings as it found them."""

import os
import signal

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("TFMINI_CACHE", os.path.abspath(f"{__file__}/../../.xla_cache"))
# A shell starts a background job with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

import pytest  # noqa: E402

import tfmini as tf  # noqa: E402
from tfmini._engine import choice  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["auto", "xla"], default="auto", help="see set_engine")


@pytest.fixture(autouse=True)
def _default_settings(request):
    marked = next(request.node.iter_markers("engine"), None)
    tf.config.set_engine(marked.args[0] if marked else request.config.getoption("engine"))
    choice.first_sights.left = 0  # or the order of tests would matter
    tf.config.experimental.enable_tensor_float_32_execution(False)  # tolerances are float32's
    yield
    tf.config.set_runtime_checks(True)
    tf.config.run_functions_eagerly(False)
    tf.config.set_soft_device_placement(True)
