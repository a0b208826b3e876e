"""Rows, and how one is timed: the three libraries take turns, and their results must agree."""

from __future__ import annotations

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

Work = Callable[[], Any]


class Row(NamedTuple):
    """One kind of work.

    `program(tf)` sets it up for tfmini or for TensorFlow, and `in_jax()` for plain JAX. Each gives
    a function that does the work once. Their first results are compared.
    """

    name: str
    program: Callable[[Any], Work]
    in_jax: Callable[[], Work] | None = None
    of_tensorflow: float | None = None  # the targets: at most this share of the peer's time
    of_jax: float | None = None
    warm_up: int = 3000  # calls before timing, enough for any program to be compiled
    calls: int | None = None  # in a turn; by default as many as fill it
    turn: float = 0.1  # seconds
    jax_calls: int | None = None  # the same for JAX, where each of its calls compiles
    tolerance: float = 1e-4
    awaited: bool = False  # wait for every result, and not just the last of a turn


class Reported(NamedTuple):
    """Work that other processes time. `seconds()` gives tfmini's, TensorFlow's, and maybe JAX's."""

    name: str
    seconds: Callable[[], Sequence[float]]
    of_tensorflow: float
    of_jax: None = None


class Timing(NamedTuple):
    """Seconds for each library's first call, and the median over turns of its time per call."""

    first: dict[str, float]
    steady: dict[str, float]

    def ratio(self, peer: str) -> float | None:
        return self.steady["tfmini"] / self.steady[peer] if peer in self.steady else None


TURNS = 9


def _leaves(result: Any) -> list[Any]:
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _leaves(item)]
    return [result]


def _wait(result: Any) -> Any:
    for leaf in _leaves(result):
        if hasattr(leaf, "block_until_ready"):
            leaf.block_until_ready()
    return result


def _turn(work: Work, calls: int, awaited: bool) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        _wait(work()) if awaited else work()
    _wait(work())
    return (time.perf_counter() - start) / calls


def measure(row: Row | Reported, with_tensorflow: bool = True) -> Timing:
    if isinstance(row, Reported):
        return Timing({}, dict(zip(("tfmini", "TensorFlow", "JAX"), row.seconds())))
    import tfmini

    works = {"tfmini": row.program(tfmini)}
    if with_tensorflow:
        works["TensorFlow"] = row.program(importlib.import_module("tensorflow"))
    if row.in_jax:
        works["JAX"] = row.in_jax()
    first, results, calls = {}, {}, {}
    for name, work in works.items():
        start = time.perf_counter()
        result = _wait(work())
        first[name] = time.perf_counter() - start
        results[name] = [np.array(leaf) for leaf in _leaves(result)]
        del result
    peer = "TensorFlow" if with_tensorflow else "JAX"
    for name, found in results.items():
        for mine, theirs in zip(found, results[peer], strict=True):
            message, tolerance = f"{row.name}: {name} disagrees with {peer}", row.tolerance
            np.testing.assert_allclose(mine, theirs, tolerance, tolerance, err_msg=message)
    results.clear()
    for name, work in works.items():
        compiles = name == "JAX" and row.jax_calls
        each = _turn(work, 1 if compiles else max(row.warm_up, 1), row.awaited)
        calls[name] = (
            compiles or row.calls or max(1, int(row.turn / min(each, _turn(work, 3, True))))
        )
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(TURNS):
        for name, work in works.items():
            times[name].append(_turn(work, calls[name], row.awaited))
    jax.clear_caches()
    return Timing(first, {name: statistics.median(found) for name, found in times.items()})


def run_script(script: str, on_tfmini: bool, variables: dict[str, str]) -> dict[str, Any]:
    """What one of `scripts/`, given with its arguments, prints last in a new process."""
    runner = ["-m", "tfmini", "run"] * on_tfmini
    command = [sys.executable, *runner, "-m", *f"benchmarks.scripts.{script}".split()]
    root, environment = Path(__file__).parent.parent, os.environ | variables
    done = subprocess.run(command, capture_output=True, check=True, cwd=root, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
