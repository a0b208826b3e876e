"""Keras makes `import tensorflow` give tfmini, which would mislead every other test of a process.

So these are collected only on request: `pytest tfmini_tests/with_keras`.
"""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    asked = [Path(arg.partition("::")[0]).resolve() for arg in config.args]
    return None if all(path.is_relative_to(HERE) for path in asked) else True


@pytest.fixture(autouse=True)
def _fresh_keras():
    from tfmini import keras

    keras.utils.set_random_seed(0)
    yield
    keras.backend.clear_session(free_memory=False)
