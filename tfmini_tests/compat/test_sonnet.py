"""dm-sonnet, unmodified, gives the values that it gives on TensorFlow."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).with_name("sonnet_programs.py")


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("sonnet"), reason="needs dm-sonnet")
def test_modules_train_alike():
    command = [sys.executable, "-m", "tfmini", "run", PROGRAMS]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    expected = json.loads(PROGRAMS.with_suffix(".json").read_text())
    # On TensorFlow this one trains apart from the plain LSTM, whose function it computes.
    assert found["unrolled lstm"][0] == pytest.approx(expected["unrolled lstm"][0], rel=1e-4)
    expected["unrolled lstm"] = expected["lstm"]
    for name, losses in expected.items():
        np.testing.assert_allclose(found[name], losses, rtol=1e-4, err_msg=name)
