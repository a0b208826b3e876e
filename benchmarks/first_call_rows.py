"""First calls, and Keras. Each library runs a script of `benchmarks/scripts/` in a new process.

A script prints `{name: [seconds, a result]}`. tfmini's first run has an empty cache.
"""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Reported

_ROOT = Path(__file__).parent.parent


def _run(script: str, runner: list[str], cache: str) -> dict[str, Any]:
    command = [sys.executable, *runner, "-m", *f"benchmarks.scripts.{script}".split()]
    environment = os.environ | {"TFMINI_CACHE": cache}
    done = subprocess.run(command, capture_output=True, check=True, cwd=_ROOT, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


@functools.cache
def _runs(script: str, count: int) -> list[dict[str, Any]]:
    """TensorFlow's run, and then tfmini's, which share a cache."""
    with tempfile.TemporaryDirectory() as cache:
        runners = [[], *[["-m", "tfmini", "run"]] * count]
        return [_run(script, runner, cache) for runner in runners]


def script_row(
    name: str, script: str, word: str, target: float, run: int = 1, tolerance: float = 0
) -> Reported:
    def seconds() -> tuple[float, float]:
        runs = _runs(script, 2 if script == "programs" else 1)
        theirs, ours = ({k: v for k, v in runs[i].items() if word in k} for i in (0, run))
        for key, (_, result) in theirs.items():
            np.testing.assert_allclose(ours[key][1], result, atol=tolerance, err_msg=key)
        return sum(each[0] for each in ours.values()), sum(each[0] for each in theirs.values())

    return Reported(name, seconds, target)


_WAYS = {"eager": "eagerly", "step": "by a traced step", "loop": "in one while_loop"}
_TIMES = {"first": 1.5, "again": 0.7, "at another length": 0.7}
ROWS = [
    script_row("first calls: whole small programs, nothing cached", "programs", "", 1.0),
    script_row("first calls: the same in a second process", "programs", "", 0.6, run=2),
    *(
        script_row(f"first calls: 32 tokens {words}, {when}", f"decoder {way}", when, target)
        for way, words in _WAYS.items()
        for when, target in _TIMES.items()
    ),
    script_row("Model.fit: first epochs of four models", "fit", "first", 0.8, tolerance=0.05),
    *(
        script_row(
            f"Model.fit: later epochs, {model}", "fit", f"later {model}", 0.6, tolerance=0.05
        )
        for model in ("dense", "convolutional", "LSTM", "attention")
    ),
]
