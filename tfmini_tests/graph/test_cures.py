"""A None of a static shape that breaks the user's own Python names its cure."""

import math
import types

import numpy as np
import pytest

import tfmini as tf

SPEC = tf.TensorSpec([3, None, 4])


def unpacked(x):
    _, time, width = x.shape
    return tf.reshape(x, [-1, time * width])


def listed(x):
    size = x.get_shape().as_list()
    return size[0] * size[1]


def halved(count):
    return count // 2


def by_a_helper(x):
    steps = x.shape[1]
    return halved(steps)


def static_shape(x):
    return x.shape.as_list()


def in_a_branch(x):
    steps = x.shape[1]
    if tf.reduce_sum(x) > 0:
        x = x * (steps - 1)
    return x


def looped(x):
    for _ in range(x.shape[1]):
        x += 1


def accumulated(x):
    count = 1
    for size in x.shape:
        count *= size


def compared(x):
    if x.shape[1] > 2:
        return x


def kept_in_a_dict(x):
    sizes = {"steps": x.shape[1]}
    return sizes["steps"] + 1


def kept_in_an_object(x):
    sizes = types.SimpleNamespace()
    sizes.steps = x.shape[1]
    return sizes.steps + 1


def in_a_loop_body(x):
    steps = x.shape[1]
    return tf.map_fn(lambda row: row * (steps - 1), x)


MISTAKES = [
    *(kept_in_a_dict, kept_in_an_object, in_a_loop_body),
    lambda x: np.tile([1], x.shape[1]),
    *(unpacked, listed, by_a_helper, in_a_branch, looped, accumulated, compared),
    lambda x: x.shape[1] * 2,
    lambda x: int(x.shape[1]),
    lambda x: x / float(x.shape[-2]),
    lambda x: np.ones(x.shape),
    lambda x: np.zeros((2, x.shape[1]), "float32"),
    lambda x: np.prod(x.shape[1:]),
    lambda x: math.sqrt(x.shape[1]),
    lambda x: [0] * x.shape[1],
    lambda x: [i * 2 for i in range(x.shape[1])],
    lambda x: static_shape(x)[1] + 1,
    lambda x: x.shape.num_elements() // 2,
    lambda x: max(x.shape[1], 2),
    lambda x: f"{x.shape[1]:d} steps",
]


def message(function, *specs, **options):
    with pytest.raises(TypeError) as caught:
        tf.function(function, **options).get_concrete_function(*specs)
    assert type(caught.value) is TypeError
    return str(caught.value)


@pytest.mark.parametrize("autograph", [False, True])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_tensor_the_axis_the_reason_and_the_cure(mistake, autograph):
    if autograph or mistake is not in_a_branch:
        text = message(mistake, SPEC, autograph=autograph)
        assert "tf.shape(x)[1]" in text or "tf.shape(x)[-2]" in text
        assert "(3, None, 4)" in text and "axis 1 of its argument `x`" in text
        assert text.count("The None is") == 1


def test_a_size_that_data_decides_names_its_op():
    def masked(x):
        kept = tf.boolean_mask(x, x > 0)
        return (kept * 2).shape[0] + 1, kept.shape[0] + 1

    assert "tf.shape(kept * 2)[0]" in message(masked, tf.TensorSpec([5]))
    text = message(lambda x: halved((kept := tf.unique(x)[0]).shape[0]) + kept, tf.TensorSpec([5]))
    assert "tf.shape" in text

    def named(x):
        kept = tf.boolean_mask(x, x > 0)
        return kept.shape[0] + 1

    assert "boolean_mask at line" in message(named, tf.TensorSpec([5]))


def test_a_slice_of_a_shape_names_an_axis_in_the_slice():
    text = message(lambda x: np.prod(x.shape[1:]), tf.TensorSpec([None, 4, None]))
    assert "tf.shape(x)[2]" in text


def test_a_ragged_axis_and_an_unknown_rank_have_reasons_of_their_own():
    assert "x.row_lengths(1)" in message(lambda x: x.shape[1] * 2, tf.RaggedTensorSpec([2, None]))
    assert "rank is unknown" in message(lambda x: x.shape[1] * 2, tf.TensorSpec(None))


def test_in_a_pipeline():
    with pytest.raises(TypeError, match=r"tf.shape\(rows\)\[0\]"):
        tf.data.Dataset.range(9).batch(2).map(lambda rows: rows / float(rows.shape[0]))


def unrelated(x, scale=None):
    steps = x.shape[1]
    assert steps is None
    return x.shape[2] * scale


def without_a_return(steps):
    steps = steps or 1


def rebound(x):
    steps = x.shape[1]
    steps = {}.get("steps")
    return steps + 1


@pytest.mark.parametrize(
    "mistake",
    [
        unrelated,
        rebound,
        lambda x: without_a_return(x.shape[1]) + 1,
        lambda x: [].append(x.shape[1]) + 1,
        lambda x: x.shape[2] + {}.get(1),
        lambda x: "a" + x.shape[2],
        lambda x: len(None),
    ],
)
def test_another_mistake_gains_nothing(mistake):
    assert "tf.shape" not in message(mistake, SPEC)
