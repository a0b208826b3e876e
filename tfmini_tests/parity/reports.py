"""Troubles with shapes that users of TensorFlow and JAX have reported in public."""

import numpy as np

from tfmini_tests.parity.answers import refuses, right, says


@says("tf.shape")
def partly_known_shape_is_no_shape_for_new_values(tf):
    """A whole x.shape holding None cannot size a new tensor, and the message names the cure."""

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def jitter(x):
        return x + tf.random.uniform(x.shape)

    return jitter(tf.zeros([2, 3]))


@right(np.arange(6, dtype="int32").reshape(3, 2))
def dynamic_shape_unpacks_into_names(tf):
    """tf.shape of a tensor of known rank unpacks inside tf.function, as it does eagerly."""

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def swap_sizes(x):
        rows, columns = tf.shape(x)
        return tf.reshape(x, [columns, rows])

    return swap_sizes(tf.constant([[0, 1, 2], [3, 4, 5]]))


def known_dims_survive_a_trip_through_dynamic_shape(tf):
    """Slicing and joining tf.shape keeps the rank and the sizes that were known."""
    seen = []

    @tf.function(input_signature=[tf.TensorSpec([None, 3, 2, 2])])
    def merge_last_two(x):
        merged = tf.reshape(x, tf.concat([tf.shape(x)[:-2], [-1]], axis=0))
        seen.extend([merged.shape[:2], merged.shape.rank, merged.shape[2] in (None, 4)])
        return merged

    return merge_last_two(tf.ones([2, 3, 2, 2])), seen


def empty_batch_flattens_with_minus_one(tf):
    """With a batch of zero rows, -1 is worked out from the dimensions that are not zero."""

    def flatten(x):
        return tf.reshape(x, [tf.shape(x)[0], -1])

    traced = tf.function(flatten, input_signature=[tf.TensorSpec([None, 2, 3])])
    empty = tf.zeros([0, 2, 3])
    return flatten(empty), traced(empty), tf.reshape(empty, [5, -1])


@right([np.arange(4, dtype="int32")] * 2)
def bare_minus_one_flattens(tf):
    """A lone -1 as the shape flattens, eagerly and traced, as in NumPy."""

    def flatten(x):
        return tf.reshape(x, -1)

    x = tf.constant([[0, 1], [2, 3]])
    return flatten(x), tf.function(flatten)(x)


@right([np.arange(6, dtype="int32").reshape(shape) for shape in [(2, 3), (3, 2), (2, 3)]])
def shape_list_mixes_integer_widths(tf):
    """One shape list may hold int64 tensors, int32 tensors and Python ints."""
    x, two, three = tf.range(6), tf.constant(2, tf.int64), tf.constant(3, tf.int32)
    return tf.reshape(x, [two, three]), tf.reshape(x, [three, two]), tf.reshape(x, [two, 3])


@says("float")
def true_division_gives_no_size(tf):
    """A size computed with / is refused for being a float, even when it is whole."""

    @tf.function
    def halve(x):
        return tf.reshape(x, [2, x.shape[0] / 2])

    return halve(tf.range(8))


def sizes_beyond_int32_do_not_wrap(tf):
    """A size above 2**31 is kept exactly by reshape, x.shape and an int64 tf.shape."""
    wide = tf.reshape(tf.zeros([0]), [0, 3_000_000_000])
    count = tf.TensorShape([70_000, 70_000]).num_elements()
    return wide.shape, tf.shape(wide, out_type=tf.int64), count


@right(np.array([[3, 2, 1], [6, 5, 4]], "int32"))
def reverse_takes_a_bare_axis(tf):
    """A single axis need not be wrapped in a list, as in numpy.flip."""
    return tf.reverse(tf.constant([[1, 2, 3], [4, 5, 6]]), axis=1)


def roll_counts_negative_axes_from_the_end(tf):
    """roll treats axis -1 as the last one, eagerly and with an unknown batch size."""

    def turn(x):
        return tf.roll(x, shift=2, axis=-1), tf.roll(x, shift=[-1, 1], axis=[-2, -1])

    x = tf.reshape(tf.range(12), [3, 4])
    return turn(x), tf.function(turn, input_signature=[tf.TensorSpec([None, 4], tf.int32)])(x)


def reverse_sequence_with_unknown_batch_and_time(tf):
    """reverse_sequence leaves padding in place when neither batch nor length is known."""

    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int64)])
    def backwards(steps, lengths):
        return tf.reverse_sequence(steps, lengths, seq_axis=1)

    return backwards([[1.0, 2, 3, 0], [4, 5, 0, 0]], [3, 2]), backwards([[6.0, 7]], [0])


def argmax_serves_as_an_index(tf):
    """The int64 result of argmax indexes a tensor with no cast, eagerly and traced."""

    def best(scores):
        return scores[tf.argmax(scores)]

    scores = tf.constant([0.5, 4.0, 2.0])
    return best(scores), tf.function(best, input_signature=[tf.TensorSpec([None])])(scores)


@right(np.arange(8, dtype="int32").reshape((2, 1) * 3) + np.ones((1, 2) * 3, "int32"))
def broadcasting_has_no_rank_limit(tf):
    """Operands that broadcast along six alternating axes can be added."""
    return tf.reshape(tf.range(8), [2, 1, 2, 1, 2, 1]) + tf.ones([1, 2, 1, 2, 1, 2], tf.int32)


def numpy_function_has_unknown_rank_until_set_shape(tf):
    """What numpy_function returns inside map has no rank until set_shape gives it one."""
    seen = []

    def load(n):
        row = tf.numpy_function(lambda k: np.full(3, k, "float32"), [n], tf.float32)
        seen.append(row.shape)
        row.set_shape([3])
        return row

    dataset = tf.data.Dataset.range(3).map(load).batch(2)
    return list(dataset), dataset.element_spec, seen


@refuses("InvalidArgumentError")
def false_set_shape_is_caught(tf):
    """A set_shape that proves false fails the call; TensorFlow lets tf.shape repeat the lie."""

    @tf.function
    def mislabel(x):
        copy = tf.numpy_function(np.copy, [x], tf.float32)
        copy.set_shape([5, 7])
        return copy, tf.shape(copy)

    return mislabel(tf.zeros([3]))


def none_in_a_signature_ends_retracing(tf):
    """Five lengths cost five traces plainly, two with reduce_retracing, one with a signature."""

    def traces(**options):
        seen = []

        @tf.function(**options)
        def total(x):
            seen.append(x.shape)
            return tf.reduce_sum(x)

        return [total(tf.ones([n, 2])) for n in range(1, 6)], seen

    signature = [tf.TensorSpec([None, 2])]
    return traces(), traces(reduce_retracing=True), traces(input_signature=signature)


@says("shape_invariants")
def loop_variable_may_not_grow_unannounced(tf):
    """A traced loop whose variable changes shape is refused, and the message names the cure."""

    def double(i, row):
        return i + 1, tf.concat([row, row], axis=0)

    @tf.function
    def grow(row):
        return tf.while_loop(lambda i, _: i < 2, double, [tf.constant(0), row])

    return grow(tf.ones([1]))


@right(np.array([9, 0, 1, 4], "int32"))
def announced_growth_works_with_jit_compile(tf):
    """A loop variable declared [None] may grow under jit_compile, as it may without."""

    @tf.function(jit_compile=True)
    def squares(count):
        found = tf.constant([9])
        for i in tf.range(count):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(found, tf.TensorShape([None]))]
            )
            found = tf.concat([found, [i * i]], axis=0)
        return found

    return squares(tf.constant(3))


def mask_from_values_inside_a_function(tf):
    """A mask computed from the data selects any number of elements, with a gradient."""

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def keep_positive(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            kept = x[x > 0]
            loss = tf.reduce_sum(kept * kept)
        return kept, tf.shape(kept), tf.convert_to_tensor(tape.gradient(loss, x))

    return [keep_positive(x) for x in ([1.0, -2, 3], [-1.0, 2, -3], [-1.0, -2, -3])]


def branches_may_differ_in_shape(tf):
    """cond may return a cropped tensor from one branch and a whole one from the other."""
    seen = []

    @tf.function
    def maybe_crop(x, crop):
        result = tf.cond(crop, lambda: x[:1], lambda: x)
        seen.append(result.shape)
        return result

    x = tf.reshape(tf.range(6), [3, 2])
    return maybe_crop(x, tf.constant(True)), maybe_crop(x, tf.constant(False)), seen


@says("977")
def index_out_of_range_fails_inside_a_function(tf):
    """gather inside tf.function reports a bad index and never clamps it or fills in zeros."""

    @tf.function
    def look_up(table, ids):
        return tf.gather(table, ids)

    return look_up(tf.ones([4, 2]), tf.constant([1, 977]))


@refuses("InvalidArgumentError")
def assertions_hold_with_jit_compile(tf):
    """A failed tf.debugging assertion stops the call; TensorFlow drops it under jit_compile."""

    @tf.function(jit_compile=True)
    def checked_root(x):
        tf.debugging.assert_non_negative(x)
        return tf.sqrt(x)

    return checked_root(tf.constant([4.0, -1.0]))


@says("137", "274")
def batch_of_unequal_elements_gives_both_sizes(tf):
    """batch refuses elements of different shapes and says what they were."""
    return list(tf.data.Dataset.range(1, 3).map(lambda n: tf.zeros([n * 137])).batch(2))


@right([[np.array([[0, -1], [0, 1]], "int64"), np.array([[1, -1], [1, 2]], "int64")]])
def padded_batch_takes_a_python_padding_value(tf):
    """One Python int pads every int64 component, taking their dtype as it would in arithmetic."""
    pairs = tf.data.Dataset.range(1, 3).map(lambda n: (tf.range(n), tf.range(n) + 1))
    return list(pairs.padded_batch(2, padding_values=-1))


@says("samples", "391", "247")
def record_of_wrong_length_gives_key_and_both_counts(tf):
    """A feature with more values than declared fails, naming the key and both counts."""
    values = tf.train.Feature(float_list=tf.train.FloatList(value=[0.5] * (17 * 23)))
    example = tf.train.Example(features=tf.train.Features(feature={"samples": values}))
    layout = {"samples": tf.io.FixedLenFeature([13 * 19], tf.float32)}
    return tf.io.parse_single_example(example.SerializeToString(), layout)
