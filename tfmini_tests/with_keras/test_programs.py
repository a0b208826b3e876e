"""Whole Keras programs, against TensorFlow's recorded answers; and the manual's page."""

import json
from pathlib import Path

import pytest

import tfmini as tf
from tfmini_tests.parity.answers import fault
from tfmini_tests.project import test_examples as examples
from tfmini_tests.with_keras import programs

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "programs.json").read_text())
ANSWERS |= {name: case.right for name, case in vars(programs).items() if hasattr(case, "right")}
QUICK = ("fit_with_validation_and_callbacks", "own_optimizer_trains_plain_variables")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in ANSWERS]
)
def test_program(name):
    assert fault(getattr(programs, name), ANSWERS[name], tf) is None


@pytest.mark.parametrize("page", examples.KERAS_PAGES, ids=lambda page: page.name)
def test_the_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = examples.run_page(page)
    assert tried and not failed


@pytest.mark.parametrize("name", examples.KERAS_MODULES)
def test_docstrings(name):
    failed, tried = examples.run_docstrings(name)
    assert tried and not failed
