"""Whole programs and reported troubles, against TensorFlow's recorded answers."""

import importlib
import inspect
import json
from pathlib import Path

import pytest

import tfmini as tf
from tfmini_tests.parity.answers import fault


def _cases():
    for path in sorted(Path(__file__).parent.glob("*.json")):
        module = importlib.import_module(f"tfmini_tests.parity.{path.stem}")
        answers = json.loads(path.read_text())
        for name, case in inspect.getmembers(module, inspect.isfunction):
            if case.__module__ == module.__name__ and not name.startswith("_"):
                answer = case.right if hasattr(case, "right") else answers[name]
                yield pytest.param(case, answer, id=f"{path.stem}.{name}")


@pytest.mark.parametrize(("case", "answer"), list(_cases()))
def test_case(case, answer):
    tf.random.set_seed(None)
    assert fault(case, answer, tf) is None
