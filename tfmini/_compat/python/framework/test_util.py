"""The decorators of TensorFlow's tests. Keras 2 imports one, for its public `layer_test`."""

from __future__ import annotations

import functools
import unittest
from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._compat.python.util.deprecation import deprecated, do_not_generate_docs

TensorFlowTestCase = tf.test.TestCase
# tfmini has none of what these switch on or off.
disable_cudnn_autotune = with_control_flow_v2 = with_eager_op_as_function = do_not_generate_docs
enable_control_flow_v2 = enable_output_all_intermediates = do_not_generate_docs
disable_xla = disable_mlir_bridge = deprecated
is_xla_enabled = is_mlir_bridge_enabled = IsBuiltWithNvcc = bool
# These count TensorFlow's own objects. The test itself still runs.
assert_no_new_tensors = assert_no_garbage_created = do_not_generate_docs
assert_no_new_pyobjects_executing_eagerly = deprecated


def run_v1_only(reason: str) -> Callable[[Any], Any]:
    return unittest.skip(reason)


def run_gpu_only(test: Callable[..., None]) -> Callable[..., None]:
    return unittest.skipUnless(tf.config.list_physical_devices("GPU"), "It needs a GPU.")(test)


def run_deprecated_v1(test: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(test)
    def in_a_graph(*args: object, **kwargs: object) -> None:
        with tf.Graph().as_default():
            test(*args, **kwargs)

    return in_a_graph


def run_in_graph_and_eager_modes(test: Callable[..., None] | None = None, **_: object) -> Any:
    if test is None:
        return run_in_graph_and_eager_modes

    @functools.wraps(test)
    def twice(self: unittest.TestCase, *args: object, **kwargs: object) -> None:
        run_deprecated_v1(test)(self, *args, **kwargs)
        self.tearDown()
        self.setUp()
        test(self, *args, **kwargs)

    return twice
