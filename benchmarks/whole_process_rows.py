"""Whole processes: the import, and a short script."""

from __future__ import annotations

import compileall
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import Row, Work, duration

SCRIPT = """
import {} as tf
flip = tf.function(lambda x: tf.reverse(tf.reshape(x, [tf.shape(x)[0], -1]), [1]))
assert float(tf.reduce_sum(flip(tf.ones([2, 3, 4])))) == 24
"""
SCRIPT_IN_JAX = """
import jax, jax.numpy as jnp
flip = jax.jit(lambda x: jnp.flip(x.reshape(len(x), -1), 1))
assert float(flip(jnp.ones([2, 3, 4])).sum()) == 24
"""
PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"


def _run(code: str) -> str:
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout


def _importing(module: str) -> Work:
    # The peers have the bytecode that pip made, which a checkout may lack.
    compileall.compile_dir(Path(__file__).parent.with_name("tfmini"), quiet=1)
    return lambda: len(_run(f"import {module}"))


ROWS = [
    Row(
        "import",
        lambda tf: _importing(tf.__name__),
        lambda: _importing("jax"),
        0.4,
        1.25,
        warm_up=1,
        turn=8,
    )
]


def notes() -> list[str]:
    lines = []
    scripts = {
        "tfmini": SCRIPT.format("tfmini"),
        "TensorFlow": SCRIPT.format("tensorflow"),
        "JAX": SCRIPT_IN_JAX,
    }
    for name, script in scripts.items():
        runs = []
        for _ in range(3):
            start = time.perf_counter()
            kilobytes = int(_run(script + PEAK))
            runs.append((time.perf_counter() - start, kilobytes))
        seconds, kilobytes = sorted(runs)[1]
        lines.append(
            f"a short script in {name}: {duration(seconds)}, {kilobytes / 1024:.0f} MB at its peak"
        )
    return lines
