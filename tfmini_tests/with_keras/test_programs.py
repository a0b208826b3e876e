"""Whole Keras programs, against TensorFlow's recorded answers; and the manual's page."""

import doctest
import json
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.parity.answers import fault
from tfmini_tests.with_keras import programs

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "programs.json").read_text())
QUICK = ("fit_with_validation_and_callbacks", "own_optimizer_trains_plain_variables")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in ANSWERS]
)
def test_program(name):
    assert fault(getattr(programs, name), ANSWERS[name], tf) is None


@pytest.mark.slow
def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (HERE.parents[1] / "docs/keras.md").read_text().replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {"tf": tf, "np": np}, "keras", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert tried and not failed
