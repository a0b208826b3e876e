"""A public op without a row fails the suite."""

import inspect

import tfmini as tf
from docs import make_api
from tfmini_tests.op_table import record
from tfmini_tests.op_table.row import families, rows_of
from tfmini_tests.support import expect_none

# Namespaces and functions that are no ops, or that have tests of their own.
NAMESPACES = """
    autograph compat config data distribute io.gfile keras lookup nest optimizers profiler
    quantization raw_ops saved_model summary test tpu train
""".split()  # noqa: SIM905
FUNCTIONS = """
    as_dtype constant convert_to_tensor device executing_eagerly function get_static_value
    init_scope is_tensor broadcast_static_shape custom_gradient name_scope random.set_seed
    cond switch_case case while_loop map_fn scan foldl foldr vectorized_map recompute_grad print
    numpy_function py_function control_dependencies group no_op gradients explain to_jax get_logger
    inside_function register_tensor_conversion_function variable_creator_scope type_spec_from_value
    import_graph_def io.write_graph make_ndarray
    make_tensor_proto nn.compute_average_loss nn.scale_regularization_loss
    io.read_file io.write_file io.matching_files io.parse_tensor random.get_global_generator
    random.set_global_generator debugging.enable_traceback_filtering
    debugging.disable_traceback_filtering debugging.is_traceback_filtering_enabled
    debugging.enable_check_numerics debugging.disable_check_numerics sysconfig.get_build_info
    timestamp hessians grad_pass_through signal.fftnd signal.ifftnd
    is_symbolic_tensor get_current_name_scope random_index_shuffle nn.experimental.general_dropout
    debugging.set_log_device_placement debugging.get_log_device_placement
    debugging.assert_same_float_dtype debugging.is_numeric_tensor
""".split()  # noqa: SIM905


def test_every_public_op_has_a_row():
    rows = [row for family in families() for row in rows_of(family)]
    covered = {row.function(tf) for row in rows}
    lacking = [
        paths[0]
        for value, paths in make_api.spellings().items()
        if not inspect.isclass(value)
        and value not in covered
        and not paths[0].startswith(tuple(f"tf.{name}." for name in NAMESPACES))
        and paths[0].removeprefix("tf.") not in FUNCTIONS
    ]
    expect_none(lacking)


def test_rows_have_distinct_names():
    names = [row.name for family in families() for row in rows_of(family)]
    assert sorted(names) == sorted(set(names))


def test_no_recorded_answer_is_left_over():
    for family in families():
        keys = {record.key(row, c) for row in rows_of(family) for c in record.fixed_calls(row)}
        assert set(record.recorded(family)) <= keys, family
