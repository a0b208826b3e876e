"""Static shapes seen while tracing, their run-time counterparts, and TensorShape."""

import math

import numpy as np

from tfmini_tests.parity.answers import refuses, right


def _counting(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def _both_ways(tf, body, spec=(None, 6), sizes=((1, 6), (3, 6))):
    """The static shapes of body's results, once per trace, then its results at each size."""
    traces = []

    @tf.function(input_signature=[tf.TensorSpec(spec)])
    def function(x):
        results = body(x)
        traces.append([result.shape for result in tf.nest.flatten(results)])
        return results

    return {"static": traces, "results": [function(_counting(size)) for size in sizes]}


def _trace(tf, body, spec=(None, 6)):
    tf.function(body).get_concrete_function(tf.TensorSpec(spec))


# tf.shape and reshape


def static_shape_has_none_where_dynamic_shape_has_a_number(tf):
    return _both_ways(tf, lambda x: [x, tf.shape(x), tf.shape(x, tf.int64), tf.size(x)])


def one_trace_serves_an_empty_batch(tf):
    return _both_ways(tf, lambda x: [x + 1, tf.reduce_sum(x, 0)], sizes=((2, 6), (0, 6)))


def reshape_with_minus_one_beside_a_dynamic_batch(tf):
    return _both_ways(
        tf, lambda x: [tf.reshape(x, [tf.shape(x)[0], 2, -1]), tf.reshape(x, [-1, 2, 3])]
    )


def reshape_recovers_known_dims_from_tf_shape(tf):
    def body(x):
        shape = tf.shape(x)
        targets = (shape, tf.cast(shape, tf.int64), [shape[0], shape[1]], tf.unstack(shape))
        return [tf.reshape(x, target) for target in targets]

    return _both_ways(tf, body)


def reshape_to_a_concatenated_shape(tf):
    return _both_ways(tf, lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:1], [2, 3]], 0)))


def reshape_folds_arithmetic_on_known_dims(tf):
    return _both_ways(tf, lambda x: tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1] // 2, 2]))


def reshape_that_fits_only_some_batch_sizes(tf):
    return _both_ways(tf, lambda x: tf.reshape(x, [-1, 4]), sizes=((2, 6), (4, 6)))


def reshape_misfit_is_a_value_error_while_tracing(tf):
    _trace(tf, lambda x: tf.reshape(x, [-1, 4]), spec=(3, 6))


def reshape_misfit_is_an_invalid_argument_at_run_time(tf):
    return _both_ways(tf, lambda x: tf.reshape(x, [-1, 4]), sizes=((3, 6),))


@refuses("InvalidArgumentError")
def reshape_misfit_of_the_same_rank_is_not_optimised_away(tf):
    return _both_ways(tf, lambda x: tf.reshape(x, [4]), spec=(None,), sizes=((3,),))


def reshape_to_a_static_shape_holding_none(tf):
    _trace(tf, lambda x: tf.reshape(x, [x.shape[0], 6]))


@right([6, 3])
def reshape_to_the_dynamic_shape_sliced_backwards(tf):
    run = _both_ways(tf, lambda x: tf.reshape(x, tf.shape(x)[::-1]))
    return run["results"][-1].shape.as_list()


def reverse_keeps_the_static_shape_with_int32_int64_and_dynamic_axes(tf):
    def body(x):
        axes = ([0], tf.constant([-1], tf.int64), [tf.shape(x)[0] // 2])
        return [tf.reverse(x, axis) for axis in axes]

    return _both_ways(tf, body)


def reverse_axis_out_of_range_while_tracing(tf):
    _trace(tf, lambda x: tf.reverse(x, [2]))


# Inference through other ops


def broadcasting_none_against_three_gives_three(tf):
    return _both_ways(tf, lambda x: [x + tf.ones([3, 1]), x + tf.ones([1, 1])])


def concat_and_stack_learn_dims_from_their_other_inputs(tf):
    def body(x):
        y = tf.ones([2, 3])
        return [tf.concat([x, y], 0), tf.concat([x, y], 1), tf.stack([x, y])]

    return _both_ways(tf, body, spec=(None, None), sizes=((2, 3),))


def slices_of_an_unknown_dim_stay_unknown(tf):
    return _both_ways(tf, lambda x: [x[:2], x[-1:], x[0], x[:, 1:4], tf.slice(x, [0, 0], [1, -1])])


def tile_and_pad_keep_what_is_known(tf):
    return _both_ways(tf, lambda x: [tf.tile(x, [2, 2]), tf.pad(x, [[0, tf.shape(x)[0]], [1, 1]])])


def range_and_zeros_sized_by_tf_shape(tf):
    def body(x):
        rows, columns = tf.shape(x)[0], tf.shape(x)[1]
        return [tf.range(rows), tf.range(columns), tf.zeros([rows, 2]), tf.zeros(tf.shape(x))]

    return _both_ways(tf, body)


def where_and_mask_have_sizes_that_depend_on_values(tf):
    return _both_ways(tf, lambda x: [tf.where(x > 14), tf.boolean_mask(x, x[:, 0] > 0)])


def size_taken_from_a_tensor_value(tf):
    return _both_ways(tf, lambda x: tf.range(tf.cast(tf.reduce_max(x), tf.int32)))


def matmul_with_an_unknown_inner_dim(tf):
    return _both_ways(tf, lambda x: x @ tf.ones([6, 2]), spec=(None, None))


def squeeze_without_axis_loses_the_rank(tf):
    return _both_ways(tf, lambda x: tf.squeeze(x))


def unknown_rank_serves_scalars_and_matrices(tf):
    def body(x):
        return [x * 2, tf.shape(x), tf.rank(x), tf.reduce_sum(x), tf.reshape(x, [-1])]

    return _both_ways(tf, body, spec=None, sizes=((), (2, 3)))


def cond_branches_of_different_shapes_merge_to_none(tf):
    return _both_ways(
        tf, lambda x: tf.cond(x[-1, 0] > 0, lambda: tf.ones([3, 2]), lambda: tf.zeros([1, 2]))
    )


def while_loop_grows_a_tensor_under_a_shape_invariant(tf):
    def body(x):
        return tf.while_loop(
            lambda a: tf.reduce_sum(a) < x[-1, 0],
            lambda a: [tf.concat([a, a], 0)],
            [tf.ones([1])],
            shape_invariants=[tf.TensorShape([None])],
        )[0]

    return _both_ways(tf, body)


def ensure_shape_refines_the_static_shape(tf):
    return _both_ways(tf, lambda x: tf.ensure_shape(x, [3, None]), sizes=((3, 6),))


def len_of_an_unknown_first_dim_is_a_tensor(tf):
    return _both_ways(tf, lambda x: len(x))


def argument_outside_the_input_signature(tf):
    return _both_ways(tf, lambda x: x, sizes=((2, 5),))


# TensorShape


def tensor_shape_equality(tf):
    shape, unknown = tf.TensorShape([None, 2]), tf.TensorShape(None)
    others = (tf.TensorShape([None, 2]), [None, 2], (None, 2), [3, 2], unknown, "ab")
    return [shape == other for other in others], unknown == tf.TensorShape(None)


def tensor_shape_hashes_like_a_tuple(tf):
    return {(None, 2): "found"}.get(tf.TensorShape([None, 2]))


def tensor_shape_is_true_when_its_rank_is_known(tf):
    return [bool(tf.TensorShape(dims)) for dims in ([], [0], [None], None)]


def tensor_shape_as_text(tf):
    shapes = [tf.TensorShape(dims) for dims in ([None, 2], [2], [], None)]
    return [(str(shape), repr(shape)) for shape in shapes]


def tensor_shape_slices_and_concatenates(tf):
    shape = tf.TensorShape([None, 2, 3])
    return shape[0], shape[-1], shape[1:], shape[::-1], shape + [4], (4,) + shape


def tensor_shape_merges_what_each_side_knows(tf):
    shape = tf.TensorShape([None, 2])
    return shape.merge_with([3, None]), shape.merge_with(None), shape.is_compatible_with([3, 3])


def tensor_shape_of_unknown_rank_has_no_list(tf):
    return tf.TensorShape(None).as_list()


def tensor_shape_converts_to_the_narrowest_index_dtype(tf):
    return [tf.convert_to_tensor(tf.TensorShape(dims)) for dims in ([], [1, 2], [2**40])]
