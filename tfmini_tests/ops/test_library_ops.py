"""The ops that only Keras and Sonnet call."""

import itertools

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import raises, values


def test_bucketize():
    x = [[0.1, 1.0], [-5.0, 7.0]]
    assert values(tf.raw_ops.Bucketize(input=x, boundaries=[0.1, 1.0])) == [[1, 2], [0, 2]]
    with raises(ValueError, "Sort"):
        tf.raw_ops.Bucketize(input=x, boundaries=[1.0, 0.0])


def test_a_prevented_gradient_raises():
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = tf.python.ops.array_ops.prevent_gradient(x * x, message="It is not exact.")
    assert float(y) == 4
    with raises(LookupError, "disabled: It is not exact."):
        tape.gradient(y, x)


def test_a_map_takes_the_rows_of_an_operator():
    batch = tf.linalg.LinearOperatorDiag([[1.0, 2.0], [3.0, 4.0]])
    assert values(tf.vectorized_map(tf.linalg.det, batch)) == [2, 12]


def test_a_tall_system_keeps_a_column_of_small_scale():
    a = np.float32(np.random.default_rng(0).normal(size=(10_000, 2)) * [1, 1e4])
    found = tf.linalg.lstsq(a, a @ np.float32([[2], [1e-4]]), fast=False)
    np.testing.assert_allclose(found, [[2], [1e-4]], rtol=1e-2)


def test_eager_control_inputs_run_if_they_are_lazy():
    count = tf.Variable(0)
    with tf.control_dependencies([lambda: count.assign_add(1), count]):
        assert int(count) == 1
    with raises(tf.errors.InvalidArgumentError, "x > 0"):
        tf.control_dependencies(tf.debugging.assert_positive(x) for x in (1, -1))


def test_unique_slices():
    found = tf.raw_ops.UniqueWithCountsV2(x=[[1, 11, 1], [12, 2, 12]], axis=[1])
    assert values(list(found)) == [[[1, 11], [12, 2]], [0, 1, 0], [2, 1]]


def shifted(library, images, transforms, interpolation, fill_mode):
    return library.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=transforms,
        output_shape=images.shape[1:3],
        fill_value=9.0,
        interpolation=interpolation,
        fill_mode=fill_mode,
    ).numpy()


@pytest.mark.parametrize(
    ("fill_mode", "expected"),
    [("CONSTANT", [2.5, 6, 9]), ("NEAREST", [2.5, 3, 3]), ("REFLECT", [2.5, 3, 2.5])],
)
def test_a_projective_shift(fill_mode, expected):
    row = np.array([1, 2, 3], "float32").reshape(1, 1, 3, 1)
    found = shifted(tf, row, [[1, 0, 1.5, 0, 1, 0, 0, 0]], "BILINEAR", fill_mode)
    assert found.ravel().tolist() == expected


@pytest.mark.parametrize("count", [0, 3])
def test_a_traced_projective_transform_is_the_eager_one(count):
    def turned(images):
        with tf.GradientTape() as tape:
            tape.watch(images)
            found = tf.raw_ops.ImageProjectiveTransformV3(
                images=images,
                transforms=[[0.9, 0.3, -1, -0.3, 0.9, 2, 0, 0]],
                output_shape=[3, 6],
                fill_value=0.0,
                interpolation="BILINEAR",
                fill_mode="REFLECT",
            )
        assert found.shape[1:] == [3, 6, 2]
        return found, tape.gradient(found, images)

    images = tf.random.uniform([count, 4, 5, 2])
    traced = tf.function(turned, [tf.TensorSpec([None, 4, 5, 2])])
    for found, expected in zip(traced(images), turned(images)):
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def fake_quantized(library, x):
    sources = [library.constant(v) for v in (x, [-1.0, 0.0, 0.3], [0.7, 0.0, 1.0])]
    with library.GradientTape() as tape:
        tape.watch(sources)
        y = library.quantization.fake_quant_with_min_max_vars_per_channel(*sources, 3, True)
    return [y, *tape.gradient(y, sources)]


def test_fake_quantization_passes_the_gradient_to_what_decides():
    _, *gradients = fake_quantized(tf, [[-2.0, 1.0, 0.5], [0.1, 1.0, 2.0]])
    assert values(gradients) == [[[0, 1, 1], [1, 1, 0]], [1, 0, 0], [0, 0, 1]]


def test_against_tensorflow():
    tensorflow, random = pytest.importorskip("tensorflow"), np.random.default_rng(0)
    x = random.normal(size=(40, 3)).astype("float32")
    for ours, theirs in zip(fake_quantized(tf, x), fake_quantized(tensorflow, x)):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    images = random.random((3, 5, 7, 2), "float32")
    transforms = (random.normal(size=(3, 8)) * [1, 1, 9, 1, 1, 9, 0.05, 0.05]).astype("float32")
    modes = ["CONSTANT", "REFLECT", "WRAP", "NEAREST"]
    for how in itertools.product(["NEAREST", "BILINEAR"], modes):
        ours, theirs = (shifted(each, images, transforms, *how) for each in (tf, tensorflow))
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
