"""Distributions, seeding rules, and the agreement of the engines."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from scipy import special

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._ops.random import philox
from tfmini._ops.random.state import Private, next_key, private_streams

COUNT = 20_000
LOGITS = np.log(np.arange(1, 21, dtype=np.float32))[None]
DRAWS = {
    "uniform": lambda: tf.random.uniform([50], -1.0, 3.0),
    "bfloat16": lambda: tf.random.uniform([50], dtype=tf.bfloat16),
    "integers": lambda: tf.random.uniform([50], -(2**63), 2**63 - 1, tf.int64),
    "normal": lambda: tf.random.normal([50]),
    "truncated": lambda: tf.random.truncated_normal([50], dtype=tf.float64),
    "shuffle": lambda: tf.random.shuffle(np.arange(50)),
    "categorical": lambda: tf.random.categorical(LOGITS, 50),
    "generator": lambda: tf.random.Generator.from_seed(-1).uniform_full_int([50]),
}


@pytest.fixture(autouse=True)
def seeded():
    tf.random.set_seed(0)
    yield
    tf.random.set_seed(None)


@pytest.fixture
def on_numpy():
    with setting(device=HOST):
        yield


def word(seed=None):
    return tf.random.uniform([], 0, 2**62, tf.int64, seed)


def ints(tensors):
    return [int(tensor) for tensor in tensors]


def distance(sample, cdf):
    """Kolmogorov and Smirnov's statistic, scaled so that 2 is exceeded once in 1,500 times."""
    ordered = np.sort(sample.numpy().astype(float))
    return abs(cdf(ordered) - np.linspace(0, 1, len(ordered))).max() * np.sqrt(len(ordered))


@pytest.mark.parametrize("count", [1, 20])
def test_the_generator_is_philox(count):
    """The published answer for a counter and a key of all ones; the next counter wraps to 0."""
    words = np.stack(philox.words(np, np.full(3, -1), count + 1, 4), 1)
    assert words[0].tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    assert words[1].tolist() == np.ravel(philox.words(np, np.array([0, 0, -1]), 1, 4)).tolist()


def test_pipeline_keys_are_those_of_the_first_release():
    assert [next_key(), next_key()] == [17681173093652035881, 8447973513185416472]


@pytest.mark.parametrize("name", DRAWS)
def test_engines_give_one_stream(name):
    with setting(device=HOST):
        expected = DRAWS[name]().numpy()
    tf.random.set_seed(0)
    tf.config.set_engine("xla")
    found = DRAWS[name]().numpy()
    if found.dtype.kind in "iu":
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(found.astype(float), expected.astype(float), 1e-5, 1e-6)


@pytest.mark.usefixtures("on_numpy")
class TestOnNumPy:
    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
    def test_continuous_distributions(self, dtype):
        def truncated(x):
            return (special.ndtr(x) - special.ndtr(-2)) / (1 - 2 * special.ndtr(-2))

        assert distance(tf.random.uniform([COUNT], 1, 3, dtype), lambda x: (x - 1) / 2) < 2
        assert (
            distance(tf.random.normal([COUNT], 1, 2, dtype), lambda x: special.ndtr(x / 2 - 0.5))
            < 2
        )
        assert distance(tf.random.truncated_normal([COUNT], dtype=dtype), truncated) < 2

    @pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
    def test_narrow_floats_stay_below_one(self, dtype):
        drawn = tf.random.uniform([COUNT], dtype=dtype).numpy()
        assert drawn.min() == 0 and 0.99 < drawn.max() < 1

    def test_discrete_distributions(self):
        counts = np.bincount(tf.random.uniform([COUNT], -2, 3, tf.int32).numpy() + 2)
        np.testing.assert_allclose(counts / COUNT, [0.2] * 5, atol=0.01)
        for logits in (LOGITS, np.array([[0.0, -np.inf, 1.0]])):
            counts = np.bincount(tf.random.categorical(logits + 1000, COUNT).numpy()[0])
            np.testing.assert_allclose(counts / COUNT, special.softmax(logits[0]), atol=0.01)
        orders = [tuple(tf.random.shuffle([0, 1, 2]).numpy()) for _ in range(600)]
        assert len(set(orders)) == 6 and all(70 < orders.count(x) < 130 for x in set(orders))

    def test_near_seeds_and_successive_draws_are_unrelated(self):
        rows = [tf.random.stateless_normal([COUNT], s) for s in ([0, 0], [0, 1], [1, 0])]
        rows += [tf.random.normal([COUNT]) for _ in range(2)]
        assert abs(np.corrcoef(rows) - np.eye(5)).max() < 0.03

    def test_global_and_op_seeds(self):
        first = ints([word(), word(), word(1), word(1), word(2)])
        assert len(set(first)) == 5
        tf.random.set_seed(0)
        assert ints([word(2), word(1), word(), word(1), word()]) == [
            first[i] for i in (4, 2, 0, 3, 1)
        ]
        tf.random.set_seed(1)
        assert set(first).isdisjoint(ints([word(), word(1)]))

    def test_with_no_global_seed_only_op_seeds_repeat(self):
        def run():
            tf.random.set_seed(None)
            return ints([word(), word(1)])

        a, b = run(), run()
        assert a[0] != b[0] and a[1] == b[1]

    def test_seeds_in_functions(self):
        eager = ints([word(), word(1), word(1)])
        tf.random.set_seed(0)
        f, g = (tf.function(lambda: (word(), word(), word(1), word(1))) for _ in range(2))
        first, second = ints(f()), ints(f())
        assert len({*first[:2], *second[:2]}) == 4
        assert first[2:] == [eager[1]] * 2 and second[2:] == [eager[2]] * 2
        assert ints(g()) == first and int(word()) == eager[0]
        tf.random.set_seed(0)
        assert ints(f()) == first
        tf.random.set_seed(1)
        assert set(ints(f())).isdisjoint(first)

    def test_functions_traced_inside_another_differ(self):
        f, g = (tf.function(lambda: word()) for _ in range(2))
        assert len(set(ints(tf.function(lambda: (f(), g(), f()))()))) == 3

    def test_variables_made_while_tracing_differ(self):
        generator, made = tf.random.Generator.from_seed(1), []

        @tf.function
        def build():
            if not made:
                draws = [word, lambda: generator.uniform_full_int([], tf.int64)] * 2
                made.extend(tf.Variable(draw()) for draw in draws)

        build()
        assert len(set(ints(made))) == 4

    def test_a_failed_call_leaves_the_state_alone(self):
        f = tf.function(lambda i: word() + tf.gather(tf.zeros([1], tf.int64), i))
        expected = ints([f(tf.constant(0)), word()])
        tf.random.set_seed(0)
        with pytest.raises(tf.errors.InvalidArgumentError):
            f(tf.constant(1))
        with pytest.raises(tf.errors.InvalidArgumentError, match="`maxval` 3"):
            tf.random.uniform([], 3, 3, tf.int64)
        assert ints([f(tf.constant(0)), word()]) == expected

    def test_a_backward_pass_sees_the_same_draws(self):
        f, stddev = tf.function(lambda s: tf.random.normal([], 0.0, s)), tf.constant(2.0)
        with tf.GradientTape() as tape:
            tape.watch(stddev)
            drawn = f(stddev)
        assert float(tape.gradient(drawn, stddev)) == float(drawn) / 2

    def test_private_streams(self):
        f = tf.function(lambda: (word(), word(), word(1)))
        expected, key = ints([word(), *f()]), next_key()
        tf.random.set_seed(0)
        assert next_key() == key != next_key()

        def element(position, key=key):
            with setting(device=HOST), private_streams(Private(key, position)):
                return ints(f())

        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(element, range(20)))
        assert found == [element(position) for position in range(20)]
        assert len(np.unique(found)) == 60
        assert [a == b for a, b in zip(element(0, key + 1), found[0])] == [False, False, True]
        assert ints([word(), *f()]) == expected

    def test_generator(self):
        generator = tf.random.Generator.from_seed(2**70 + 1)
        assert ints(generator.state) == [1, 64, 0]
        copy = tf.random.Generator(copy_from=generator)
        draw = tf.function(lambda: generator.uniform_full_int([3]))
        first = ints(draw())
        tf.random.set_seed(0)
        assert ints(copy.skip(3)) == [1, 64, 0]
        assert ints(draw()) == ints(copy.uniform_full_int([3])) != first
        generator.reset_from_seed(2**70 + 1)
        assert ints(draw()) == first
        assert len({int(child.uniform_full_int([])) for child in generator.split(3)}) == 3
        assert generator.make_seeds(4).shape == [2, 4]
        with pytest.raises(ValueError, match="from_seed"):
            tf.random.Generator.from_state([1], "philox")
        with pytest.raises(ValueError, match="one integer and two"):
            tf.random.Generator.from_key_counter([1, 2], 3, "philox")
        with pytest.raises(tf.errors.UnimplementedError):
            tf.random.Generator.from_seed(1, "threefry")


def test_threads_never_share_a_draw():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: int(word()), range(200)))) == 200


def test_under_jax_transformations():
    def draw(seed):
        classes = tf.random.stateless_uniform([4], seed, 0, 99, tf.int32)
        return (tf.random.stateless_normal([4], seed) + tf.cast(classes, tf.float32)).to_jax()

    seeds = np.array([[1, 2], [-3, 4]], np.int32)
    expected = [draw(seed) for seed in seeds]
    np.testing.assert_allclose(jax.jit(jax.vmap(draw))(seeds), expected, 1e-5)
    np.testing.assert_allclose(jax.vmap(jax.jit(draw))(seeds), expected, 1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_truncated_draw_is_the_same_on_both_engines(dtype):
    def draw():
        return tf.random.stateless_truncated_normal([40_001], [1, 2], dtype=dtype)

    with setting(device=HOST):
        expected = draw()
    tf.config.set_engine("xla")
    np.testing.assert_allclose(draw(), expected, atol=1e-6)


def test_later_draws_of_classes_are_tensorflows_too():
    tf.random.set_seed(1)
    draw = tf.function(lambda: tf.random.categorical(tf.zeros([2, 50]), 5, seed=2)[:, 0])
    assert [draw().numpy().tolist() for _ in range(3)] == [[12, 41], [27, 37], [4, 27]]
