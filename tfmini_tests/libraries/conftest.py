"""These need the libraries and the drop-in installed, as .ci/run has them, so they are collected
only on request: `pytest tfmini_tests/libraries`."""

from pathlib import Path

HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    asked = [Path(arg.partition("::")[0]).resolve() for arg in config.args]
    return None if all(path.is_relative_to(HERE) for path in asked) else True
