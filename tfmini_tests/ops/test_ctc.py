"""CTC's loss for sparse labels. The values are TensorFlow's."""

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import raises

LOGITS = np.sin(np.arange(8, dtype="float32")).reshape(2, 1, 4)
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum(2, keepdims=True)


def sparse(*rows):
    return tf.ragged.constant(rows, tf.int32).to_sparse()


def v2(labels, x):
    return tf.nn.ctc_loss(labels, x, None, [2], blank_index=-1)


def v1(labels, x, **flags):
    return tf.compat.v1.nn.ctc_loss(labels, x, [2], **flags)


def raw(labels, x, **flags):
    parts = {"labels_indices": labels.indices, "labels_values": labels.values}
    return tf.raw_ops.CTCLoss(inputs=x, sequence_length=[2], **parts, **flags).loss


def with_gradient(form, labels, **flags):
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(LOGITS))
        loss = form(labels, x, **flags)
    return float(loss[0]), tape.gradient(loss, x).numpy()


@pytest.mark.parametrize("form", [v2, v1, raw, tf.function(v2)])
def test_a_label_that_cannot_fit(form):
    with raises(tf.errors.InvalidArgumentError, "ctc_loss", "3 classes", "2 frames"):
        form(sparse([1, 2, 1]), LOGITS).numpy()
    loss, gradient = with_gradient(form, sparse([1, 1]))
    assert loss == np.inf
    np.testing.assert_allclose(gradient, SOFTMAX, 1e-5)


@pytest.mark.parametrize("form", [v1, raw])
@pytest.mark.parametrize(
    ("label", "flags", "loss", "shares"),
    [
        ([1, 2, 1], {"ignore_longer_outputs_than_inputs": True}, 0, SOFTMAX[:, 0, 1]),
        ([1, 1], {"preprocess_collapse_repeated": True}, 1.44399, [0.924, 0.229]),
        ([1, 1], {"ctc_merge_repeated": False}, 3.32023, [1, 1]),
        ([1], {"ctc_merge_repeated": False}, 1.61024, [0.911, 0.089]),
        ([1, 3], {}, 1.44399, [0.924, 0.229]),  # padded with the blank
    ],
)
def test_the_flags(form, label, flags, loss, shares):
    found, gradient = with_gradient(form, sparse(label), **flags)
    assert found == pytest.approx(loss, abs=1e-4)
    np.testing.assert_allclose((SOFTMAX - gradient)[:, 0, 1], shares, atol=2e-3)


def test_gaps_in_a_sparse_label_are_closed():
    assert v2(tf.sparse.from_dense([[1, 0, 2]]), LOGITS) == v2(sparse([1, 2]), LOGITS)


@pytest.mark.parametrize(
    ("form", "label", "words"),
    [(v2, [], "empty"), (v2, [1, 3], "blank_index"), (v1, [3, 1], "after a blank")],
)
def test_bad_sparse_labels(form, label, words):
    with raises(tf.errors.InvalidArgumentError, "ctc_loss", words):
        form(sparse(label), LOGITS)
