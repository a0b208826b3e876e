"""Every test runs on four virtual CPU devices, and leaves tfmini's settings as it found them."""

import os
import signal

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# A shell starts a background job with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

import pytest  # noqa: E402

import tfmini as tf  # noqa: E402


@pytest.fixture(autouse=True)
def _default_settings():
    yield
    tf.config.set_engine("auto")
    tf.config.set_runtime_checks(True)
    tf.config.run_functions_eagerly(False)
