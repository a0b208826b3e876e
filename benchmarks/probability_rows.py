"""TensorFlow Probability and GPflow, if they are installed, each peer in a process of its own."""

from __future__ import annotations

import functools
import importlib.util
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Reported

SCRIPT = Path(__file__).with_name("scripts") / "probability.py"


@functools.cache
def _runs() -> list[dict[str, float]]:
    commands = [[sys.executable, *how, str(SCRIPT)] for how in (["-m", "tfmini", "run"], [])]
    return [json.loads(subprocess.check_output(each).splitlines()[-1]) for each in commands]


def _row(name: str, key: str, target: float) -> Reported:
    return Reported(f"probability: {name}", lambda: [run[key] for run in _runs()], target)


ROWS = [
    _row("500 steps of HMC", "HMC", 0.5),
    _row("100 steps of NUTS", "NUTS", 0.5),
    _row("a regression in GPflow, with its trace", "GPflow", 1),
] * bool(importlib.util.find_spec("gpflow"))
