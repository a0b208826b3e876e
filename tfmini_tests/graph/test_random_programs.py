"""Whole programs give the same eagerly, traced, with None sizes, and on each engine."""

import random

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.random_programs import block, load, runner, text

INPUTS = [0, 1, 6, 7]  # the last two have empty tensors


def check(seed, engine, folder):
    rng = random.Random(seed)
    gradient = rng.choice(["none", "inside", "outside"])
    statements = block(rng, rng.randint(2, 5))
    make = load(statements, folder)
    tf.config.set_engine("auto")
    wanted = [*map(runner(make, "eager", gradient), INPUTS)]
    tf.config.set_engine(engine)
    for way, count in [("function", 1), ("unknown sizes", len(INPUTS))]:
        run = runner(make, way, gradient)
        for number, expected in zip(INPUTS[:count], wanted):
            for found, each in zip(run(number), expected, strict=True):
                note = f"{way}, gradient {gradient}, input {number}\n{text(statements, 4)}"
                np.testing.assert_allclose(found, each, 1e-6, 1e-8, err_msg=note, strict=True)


@pytest.mark.parametrize("seed", range(24))
def test_on_numpy(seed, tmp_path):
    check(seed, "auto", tmp_path)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 24))]
)
def test_on_xla(seed, tmp_path):
    check(seed, "xla", tmp_path)
