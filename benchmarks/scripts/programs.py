"""The tests' whole programs, each from its first op, and checked against recorded answers."""

import inspect
import json
import time
from pathlib import Path

import tensorflow as tf

from tfmini_tests.parity import answers, applications, programs

found = {}
for module in (programs, applications):
    recorded = json.loads(Path(module.__file__).with_suffix(".json").read_text())
    for name, case in vars(module).items():
        if inspect.isfunction(case) and name in recorded:
            start = time.perf_counter()
            fault = answers.fault(case, recorded[name], tf)
            assert fault is None, fault
            found[name] = time.perf_counter() - start, 0
print(json.dumps(found))
