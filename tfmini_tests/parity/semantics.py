"""Values, dtypes, errors and gradients where the obvious JAX spelling differs."""

import threading

import numpy as np

from tfmini_tests.parity.answers import right

INF, NAN = float("inf"), float("nan")


def _gradient(tf, function, value):
    x = tf.constant(value)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


def _aligned_zeros(count):
    """Zeros on a 64-byte boundary, which XLA on CPU adopts without copying."""
    raw = np.zeros(4 * count + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + 4 * count].view(np.float32)


# Conversion


def python_values_have_default_dtypes(tf):
    return [tf.constant(v) for v in (1, 1.0, 1j, True, [], [[], []], [1, 2.5], range(3))]


def python_int_beyond_int32_becomes_int64(tf):
    return [tf.constant(v) for v in (2**31 - 1, 2**31, [1, 2**40])]


def numpy_64_bit_values_stay_64_bit(tf):
    return tf.constant(np.array([2**40 + 1])) + 1, tf.constant(np.float64(1)) + 1e-7


def int64_works_in_another_thread(tf):
    x, results = tf.constant([2**40 + 1]), []
    thread = threading.Thread(target=lambda: results.append(x + 1))
    thread.start()
    thread.join()
    return results


def whole_python_float_is_refused_as_int32(tf):
    return tf.constant(1.0, tf.int32)


def numpy_float_array_is_truncated_to_requested_int32(tf):
    return tf.constant(np.array([1.5, -1.5]), tf.int32)


def list_holding_tensors_takes_their_dtype(tf):
    return tf.convert_to_tensor([[tf.constant(1, tf.int64), 2], [3, 4]])


def convert_to_tensor_does_not_cast_a_tensor(tf):
    return tf.convert_to_tensor(tf.constant(1), tf.float32)


def python_float_operand_keeps_float64_precision(tf):
    return bool(tf.constant(0.0, tf.float64) + 0.1 == tf.constant(np.float64(0.1)))


def strings_keep_trailing_nul_bytes(tf):
    return tf.constant(b"a\0\0"), tf.constant([b"b\0", b"\0", "é"])


# No promotion


def int32_plus_float32_eagerly(tf):
    return tf.constant(1) + tf.constant(1.0)


def int32_plus_float32_while_tracing(tf):
    return tf.function(lambda x, y: x + y)(tf.constant(1), tf.constant(1.0))


def int32_plus_int64(tf):
    return tf.constant(1) + tf.constant(1, tf.int64)


def int32_times_python_float(tf):
    return tf.constant(1) * 2.0


def numpy_and_list_operands_take_the_tensors_dtype(tf):
    x = tf.constant([1.0, 2.0])
    return x + np.ones(2), np.ones(2) * x, x + [1, 2], tf.maximum(0, x)


def sqrt_of_int32(tf):
    return tf.sqrt(tf.constant(4))


def sum_of_bools(tf):
    return tf.reduce_sum(tf.constant([True, True]))


def equality_operator_on_incompatible_shapes_gives_a_scalar(tf):
    x, y = tf.constant([1, 2]), tf.constant([1, 2, 3])
    return x == y, x != y


# Arithmetic


def true_division_of_ints_picks_float_width(tf):
    dtypes = (tf.int8, tf.uint8, tf.int16, tf.int32, tf.int64)
    return [tf.constant(7, dtype) / tf.constant(2, dtype) for dtype in dtypes]


def integer_floor_division_by_zero(tf):
    return tf.constant([1, 2]) // tf.constant([1, 0])


def integer_modulo_by_zero_inside_function(tf):
    return tf.function(lambda x, y: x % y)(tf.constant([1, 2]), tf.constant([1, 0]))


def integer_to_a_negative_power(tf):
    return tf.constant([2, 2]) ** tf.constant([1, -1])


def float_floor_division_floors_the_rounded_quotient(tf):
    return tf.constant([1.0, -1.0, INF]) // tf.constant([0.1, INF, 2.0])


def division_by_a_scalar_is_not_multiplication_by_its_reciprocal(tf):
    return [tf.floor(tf.fill([4], k) / k) for k in (41.0, 47.0, 55.0)]


def round_goes_half_to_even(tf):
    return tf.round([0.5, 1.5, 2.5, -0.5, -1.5])


def casts_truncate_wrap_and_drop_the_imaginary_part(tf):
    return (
        tf.cast(tf.constant([1.7, -1.7]), tf.int32),
        tf.cast(tf.constant([300, -1]), tf.uint8),
        tf.cast(tf.constant([1 + 2j]), tf.float32),
        tf.cast(tf.constant([NAN, 0.0, 0.1]), tf.bool),
    )


# Indices


def gather_past_the_end(tf):
    return tf.gather([1, 2, 3], [3])


def gather_with_a_negative_index(tf):
    return tf.gather([1, 2, 3], [-1])


def gather_past_the_end_inside_function(tf):
    return tf.function(lambda x, i: tf.gather(x, i))(tf.constant([1, 2, 3]), tf.constant([5]))


def subscript_past_the_end(tf):
    return tf.constant([1, 2, 3])[3]


def subscript_with_a_vector_of_indices(tf):
    return tf.constant([1, 2, 3])[tf.constant([0, 1])]


def strided_slices_clamp_and_take_tensor_bounds(tf):
    x = tf.range(5)
    return x[10:-10:-2], x[: 2**40], x[3:1], x[tf.constant(1, tf.int64) : tf.constant(-1)]


def slice_past_the_end(tf):
    return tf.slice([1, 2, 3], [2], [2])


def scatter_nd_past_the_end(tf):
    return tf.scatter_nd([[5]], [1], [3])


def scatter_nd_adds_duplicates(tf):
    return tf.scatter_nd([[1], [1]], [1, 2], [3])


def one_hot_out_of_range_gives_zero_rows(tf):
    return tf.one_hot([-1, 3, 1], 3)


def unsorted_segment_sum_drops_negative_ids(tf):
    return tf.math.unsorted_segment_sum([1, 2, 3], [0, -1, 1], 2)


def unsorted_segment_sum_with_too_large_an_id(tf):
    return tf.math.unsorted_segment_sum([1, 2, 3], [0, 5, 1], 2)


# Reductions, ranges and layout


def reductions_over_nothing_give_the_identity(tf):
    reductions = (tf.reduce_max, tf.reduce_min, tf.reduce_mean, tf.reduce_prod)
    return [f(tf.zeros([0], dtype)) for dtype in (tf.float32, tf.int32) for f in reductions]


def integer_sums_keep_their_dtype(tf):
    return tf.reduce_sum(tf.constant([100, 20], tf.int8)), tf.reduce_prod([2, 3])


def integer_mean_truncates_toward_zero(tf):
    return tf.reduce_mean([[-1, -2], [1, 2]], axis=1)


def reduce_max_keeps_nan_in_small_and_large_tensors(tf):
    return [tf.reduce_max(np.float32([1.0] * n + [NAN] + [1.0] * n)) for n in (1, 5000)]


def argmax_defaults_to_axis_zero_and_int64(tf):
    return tf.argmax([[1, 5], [7, 5]])


def float_range_counts_its_steps_in_float32(tf):
    return tf.range(1, 1.3, 0.1)


def range_running_the_wrong_way(tf):
    return tf.range(5, 1)


def linspace_dtype_follows_its_start(tf):
    return tf.linspace(0, 10, 3), tf.linspace(0.0, 10, 3), tf.linspace(2.0, 3.0, 1)


def unique_keeps_order_of_first_appearance(tf):
    return tuple(tf.unique([3, 1, 3, 2]))


def reshape_of_an_empty_tensor_infers_minus_one_from_nonzero_dims(tf):
    return tf.reshape(tf.zeros([0, 3, 4]), [0, -1, 2]), tf.reshape(tf.zeros([0]), [0, -1])


def reshape_and_reverse_take_int32_and_int64(tf):
    x = tf.range(6)
    return [
        tf.reverse(tf.reshape(x, tf.constant([2, -1], dtype)), tf.constant([-1], dtype))
        for dtype in (tf.int32, tf.int64)
    ]


def empty_axis_lists(tf):
    x = tf.constant([[1, 2]])
    return tf.reverse(x, []), tf.reduce_sum(x, []), tf.squeeze(x, [])


@right([511, 0])
def reverse_above_rank_eight(tf):
    flat = tf.reshape(tf.reverse(tf.reshape(tf.range(512), [2] * 9), list(range(9))), [-1])
    return [int(flat[0]), int(flat[-1])]


def inverse_of_a_singular_matrix(tf):
    return tf.linalg.inv([[1.0, 2.0], [2.0, 4.0]])


# Gradients


def gradient_of_abs_and_relu_at_zero(tf):
    return [_gradient(tf, f, 0.0) for f in (tf.abs, tf.nn.relu, tf.nn.leaky_relu)]


def gradient_of_maximum_at_a_tie_goes_to_the_first_argument(tf):
    first = _gradient(tf, lambda x: tf.maximum(x, 0.0), 0.0)
    return first, _gradient(tf, lambda x: tf.maximum(0.0, x), 0.0)


def gradient_of_clip_passes_at_the_bounds(tf):
    return _gradient(tf, lambda x: tf.clip_by_value(x, 0.0, 1.0), [-1.0, 0.0, 1.0, 2.0])


def gradient_of_norm_at_the_origin(tf):
    return _gradient(tf, tf.norm, [0.0, 0.0])


def gradient_of_sqrt_in_the_branch_not_taken(tf):
    return _gradient(tf, lambda x: tf.where(x > 0, tf.sqrt(x), 0.0), [-1.0, 0.0, 4.0])


def gradient_through_nondifferentiable_ops_is_none(tf):
    return [_gradient(tf, f, 1.5) for f in (tf.floor, tf.zeros_like, tf.stop_gradient, tf.sign)]


def gradient_through_stop_gradient_inside_function_is_none(tf):
    return _gradient(tf, tf.function(lambda x: tf.stop_gradient(x)), 1.5)


def gradient_for_an_integer_source_is_none(tf):
    return _gradient(tf, lambda x: x * x, 2)


def complex_gradient_is_conjugated(tf):
    return _gradient(tf, lambda z: z * z, 1 + 2j), _gradient(tf, tf.abs, 3 + 4j)


def gradient_of_gather_is_indexed_slices(tf):
    gradient = _gradient(tf, lambda x: tf.gather(x, [2, 2]), [1.0, 2.0, 3.0])
    return isinstance(gradient, tf.IndexedSlices), tf.convert_to_tensor(gradient)


def gradient_through_a_loop_whose_length_depends_on_data(tf):
    def square_until_ten(x):
        return tf.while_loop(lambda y: y < 10, lambda y: [y * y], [x])[0]

    return _gradient(tf, tf.function(square_until_ten), 2.0)


# Aliasing and state


def tensor_is_unchanged_by_writing_to_its_numpy_source(tf):
    source = _aligned_zeros(1024)
    tensors = [tf.constant(source), tf.convert_to_tensor(source), tf.Variable(source)]
    source[0] = 9
    return [tensor[0] for tensor in tensors]


def numpy_method_returns_a_writable_copy(tf):
    x = tf.constant([1.0, 2.0])
    x.numpy()[0] = 9
    return x


def variable_reads_and_writes_keep_program_order_inside_function(tf):
    v = tf.Variable(1.0)

    @tf.function
    def step():
        before = v.read_value()
        v.assign_add(1.0)
        between = v * 1
        v.assign(10.0)
        return before, between, v + 0

    return step(), step()


def failed_op_inside_function_does_not_reach_the_variable(tf):
    v = tf.Variable(0.0)
    step = tf.function(lambda i: v.assign(tf.gather([7.0], i)))
    try:
        step(tf.constant(3))
    except tf.errors.InvalidArgumentError:
        return v
    return "no error"


def assertion_inside_function_fires_though_its_result_is_unused(tf):
    @tf.function
    def checked(x):
        tf.debugging.assert_positive(x)
        return x

    return checked(tf.constant([-1.0]))
