"""First calls, and Keras. Each library runs a script of `benchmarks/scripts/` in a new process.

A script prints `{name: [seconds, a result]}`. tfmini's first run has an empty cache.
"""

from __future__ import annotations

import functools
import tempfile
from typing import Any

import numpy as np

from benchmarks.harness import Reported, run_script


@functools.cache
def _runs(script: str, count: int) -> list[dict[str, Any]]:
    """TensorFlow's run, and then tfmini's, which share a cache."""
    with tempfile.TemporaryDirectory() as cache:
        return [run_script(script, run > 0, {"TFMINI_CACHE": cache}) for run in range(count + 1)]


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
