"""A seed gives TensorFlow's numbers."""


def stateless_draws(tf):
    r, seed = tf.random, [7, 11]
    return [
        r.stateless_uniform([5], seed),
        r.stateless_uniform([5], seed, -3, 90, tf.int32),
        r.stateless_normal([2, 3], seed),
        r.stateless_truncated_normal([9], seed),
        r.stateless_uniform([3], seed, dtype=tf.float64),
    ]


def generator_draws_and_state(tf):
    draws = tf.random.Generator.from_seed(42)
    found = [
        draws.normal([3]),
        draws.uniform([2], 0, 10, tf.int64),
        draws.make_seeds(2),
        draws.state.numpy(),
    ]
    return [found, [child.uniform([2]) for child in draws.split(2)]]


def global_seed_eagerly(tf):
    tf.random.set_seed(5)
    return [
        tf.random.uniform([3]),
        tf.random.normal([3]),
        tf.random.uniform([2], seed=9),
        tf.random.uniform([2], seed=9),
        tf.random.shuffle(tf.range(8)),
        tf.nn.dropout(tf.ones([8]), 0.5),
    ]


def global_seed_in_a_function(tf):
    tf.random.set_seed(5)
    draw = tf.function(lambda: (tf.random.uniform([2]), tf.random.normal([2])))
    return [draw(), draw()]


def initializer_with_a_seed(tf):
    tf.random.set_seed(2)
    return tf.random_normal_initializer(seed=3)([2, 2])
