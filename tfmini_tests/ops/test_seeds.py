"""A seed gives TensorFlow's numbers, on either engine.

Record TensorFlow's with `python -m tfmini_tests.ops.test_seeds`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import tfmini
from tfmini_tests.support import on_numpy

RECORD = Path(__file__).with_name("seeds.json")
FLOATS = ("float16", "bfloat16", "float32", "float64")


def stateless(tf):
    r, seeds = tf.random, ([7, -11], np.array([2**40, -3]))
    draws = r.stateless_uniform, r.stateless_normal, r.stateless_truncated_normal
    found = [draw([3, 3], seeds[0], dtype=dtype) for draw in draws for dtype in FLOATS]
    found += [r.stateless_uniform([5], seeds[1], None, None, t) for t in ("uint32", "int64")]
    found += [r.stateless_uniform([5], seeds[1], -3, 90, t) for t in ("int32", "int64")]
    return [*found, r.split(seeds[0], 3), r.fold_in(seeds[1], 5)]


def long_draws(tf):
    r, seed = tf.random, [1, 2]
    found = [
        r.stateless_normal([50_001], seed),
        r.experimental.stateless_shuffle(np.arange(50_001), seed),
    ]
    found += [r.stateless_truncated_normal([50_001], seed, dtype=t) for t in FLOATS[2:]]
    return [each[::2500] for each in found]


def generators(tf):
    draws = tf.random.Generator.from_state([-2, -1, 5], "philox")  # the counter wraps
    found = [draws.normal([13]), draws.uniform([2], [[0.0], [1.0]], 3), draws.truncated_normal([5])]
    found += [draws.skip(3), draws.make_seeds(2), draws.state.read_value()]
    return found + [child.uniform([2], 0, 9, tf.int64) for child in draws.split(2)]


def mixed(tf):
    r, ones = tf.random, tf.ones([8])
    found = [r.uniform([3]), r.normal([3]), tf.nn.dropout(ones, 0.0), r.truncated_normal([3])]
    for _ in range(2):
        found += [r.uniform([2], seed=9), r.normal([2], seed=9), r.uniform([2], 0, 50, "int32", 9)]
        found += [r.shuffle(np.arange(10), seed=0), tf.nn.dropout(ones, 0.5, seed=9)]
    return [*found, r.shuffle(np.arange(8)), tf.nn.dropout(tf.cast(ones, "float16"), 0.5)]


def eagerly(tf):
    found = []
    for seed in (0, -5):
        tf.random.set_seed(seed)
        found += mixed(tf)
    tf.random.set_seed(None)
    return [*found, tf.random.uniform([2], seed=3)]


def in_a_function(tf):
    tf.random.set_seed(0)
    draw = tf.function(lambda: mixed(tf), autograph=False)
    return draw() + draw()


def pictures(tf):
    tf.random.set_seed(3)
    batch = np.arange(72, dtype="float32").reshape(6, 3, 4, 1)
    found = [tf.image.random_flip_left_right(batch), tf.image.random_crop(batch, [2, 2, 2, 1])]
    found += [tf.image.random_flip_up_down(each) for each in batch]
    for _ in range(3):
        found += tf.image.sample_distorted_bounding_box([90, 70, 3], [[[0.1, 0.2, 0.6, 0.9]]], 4)
        found += tf.random.log_uniform_candidate_sampler([[1, 7]], 2, 5, True, 20, seed=2)
    found.append(tf.image.random_brightness(batch[0], 0.5))
    return [*found, tf.nn.experimental.stateless_dropout(batch[0], 0.3, [4, 5])]


CASES = [stateless, long_draws, generators, eagerly, in_a_function, pictures]


def plain(case, tf):
    try:
        return [np.asarray(x, float if x.dtype.is_floating else None).tolist() for x in case(tf)]
    finally:
        tf.random.set_seed(None)


def check(case):
    for found, expected in zip(
        plain(case, tfmini), json.loads(RECORD.read_text())[case.__name__], strict=True
    ):
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, 3e-7, 1e-7)
        else:
            assert found == expected


@pytest.mark.parametrize("case", CASES)
def test_on_numpy(case):
    with on_numpy():
        check(case)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_on_xla(case):
    tfmini.config.set_engine("xla")
    check(case)


def test_branches_and_loop_bodies_draw_independently():
    tf = tfmini
    tf.random.set_seed(1)

    def word(*_):
        return tf.random.uniform([], 0, 2**62, tf.int64)

    @tf.function
    def draws(flag):
        return word(), tf.cond(flag, word, word), tf.map_fn(word, tf.zeros([3], tf.int64)), word()

    with on_numpy():
        assert len(set(np.hstack([*draws(tf.constant(True)), *draws(tf.constant(True))]))) == 12
    tf.random.set_seed(None)


def test_gamma_poisson_and_binomial_have_their_moments():
    r, shape, seed = tfmini.random, [20_000, 2], [1, 2]
    with on_numpy():
        for drawn, mean, variance in [
            (r.stateless_gamma(shape, seed, [0.5, 6.0], 2.0), [0.25, 3], [0.125, 1.5]),
            (r.stateless_poisson(shape, seed, [0.5, 40.0]), [0.5, 40], [0.5, 40]),
            (r.stateless_binomial(shape, seed, 100, [0.5, 0.1]), [50, 10], [25, 9]),
            (r.Generator.from_seed(1).binomial(shape, [4.0, 8.0], 0.5), [2, 4], [1, 2]),
        ]:
            found = drawn.numpy().mean(0), drawn.numpy().var(0)
            np.testing.assert_allclose(found, [mean, variance], rtol=0.06)


def test_a_gamma_sample_moves_with_its_parameters():
    alpha, beta = tfmini.Variable(3.0), tfmini.Variable(2.0)
    with tfmini.GradientTape() as tape:
        mean = tfmini.reduce_mean(tfmini.random.stateless_gamma([5000], [1, 2], alpha, beta))
    np.testing.assert_allclose(tape.gradient(mean, [alpha, beta]), [0.5, -0.75], rtol=0.04)


if __name__ == "__main__":
    import tensorflow

    lines = [f'"{case.__name__}":{json.dumps(plain(case, tensorflow))}' for case in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
