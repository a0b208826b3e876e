"""Every test runs on four virtual CPU devices, and leaves tfmini's settings as it found them."""

import os

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

import pytest

import tfmini as tf


@pytest.fixture(autouse=True)
def _default_settings():
    yield
    tf.config.set_engine("auto")
    tf.config.set_runtime_checks(True)
    tf.config.run_functions_eagerly(False)
