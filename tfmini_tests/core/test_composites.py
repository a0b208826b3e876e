"""Composites in functions, loops and datasets: ragged, sparse, and one from outside tfmini."""

import dataclasses

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.composite import Composite
from tfmini._core.dispatch import dispatch_for
from tfmini._core.operators import Operators
from tfmini._core.spec import BatchableSpec
from tfmini_tests.support import counted, raises, values

Dataset, constant = tf.data.Dataset, tf.ragged.constant


class Masked(Operators, Composite):
    def __init__(self, data, mask):
        self.data, self.mask = data, mask

    def _components(self):
        return [self.data, self.mask]

    def _with_components(self, components):
        return Masked(*components)

    @property
    def _type_spec(self):
        return MaskedSpec(self.data.shape)


class MaskedSpec(BatchableSpec):
    shape = property(lambda self: self._shape)

    def __init__(self, shape):
        self._shape = tf.TensorShape(shape)

    def _template(self):
        return Masked(tf.TensorSpec(self.shape), tf.TensorSpec(self.shape, tf.bool))

    def _batch(self, size):
        return MaskedSpec([size] + self.shape)

    def _unbatch(self):
        return MaskedSpec(self.shape[1:])


@dispatch_for(tf.add, Masked)
def add(x, y):
    masked, other = (x, y) if isinstance(x, Masked) else (y, x)
    return Masked(masked.data + tf.where(masked.mask, other, 0.0), masked.mask)


def test_a_new_composite_needs_no_edit_to_tfmini():
    x, one = Masked(tf.constant([1.0, 2.0]), tf.constant([True, False])), tf.constant(1.0)
    assert values((one + x).data) == [2, 2]

    @tf.function
    def three_more(x):
        return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x + one), (0, x))[1]

    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(three_more(x).data ** 2)
    assert values(tape.gradient(total, x).data) == [8, 4]

    batches = Dataset.from_tensor_slices(x).map(lambda each: one + each).repeat(2).batch(3)
    assert batches.element_spec == MaskedSpec([None])
    assert [values(each.data) for each in batches] == [[2, 2, 2], [2]]
    assert [bool(each.mask) for each in batches.unbatch()] == [True, False] * 2


def test_a_dataclass_is_structure_in_a_dataset():
    @dataclasses.dataclass
    class Reading:
        unit: str
        value: object

        def __tf_flatten__(self):
            return (self.unit,), (self.value,)

        @classmethod
        def __tf_unflatten__(cls, metadata, components):
            return cls(*metadata, *components)

    rows = Dataset.from_tensor_slices(Reading("mm", [1, 2, 3])).batch(2)
    assert [(x.unit, values(x.value)) for x in rows] == [("mm", [1, 2]), ("mm", [3])]


def test_ragged_tensors_are_traced_on_their_type():
    total, traces = counted(lambda x: tf.reduce_sum(x * 2, 1))
    assert [values(total(constant(x))) for x in ([[1], [2, 3]], [[], [4]])] == [[2, 10], [0, 8]]
    assert len(traces) == 1
    spec = tf.RaggedTensorSpec([None, None, 2], tf.int32, 1)
    first = tf.function(lambda x: x[:, :1], input_signature=[spec])
    assert first(constant([[[1, 2], [3, 4]], []], ragged_rank=1)).to_list() == [[[1, 2]], []]
    with raises(TypeError, "RaggedTensorSpec"):
        first(constant([[1]]))


def test_ragged_tensors_grow_in_loops_and_differ_between_branches():
    @tf.function
    def grown(x, count):
        for _ in tf.range(count):
            x = tf.concat([x, x[:, :1]], 1) if tf.size(x) < 4 else x[:, 1:]
        return x

    assert grown(constant([[1], [2, 3]]), tf.constant(2)).to_list() == [[1], [3, 2]]


def test_a_tape_takes_ragged_sources():
    x = constant([[1.0, 2.0], [3.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.function(lambda x: tf.reduce_sum(x[:, ::-1] ** 2))(x)
    assert tape.gradient(y, x).to_list() == [[2, 4], [6]]


def test_ragged_elements_slice_batch_and_cache(tmp_path):
    nested = [[[1], [2, 3]], [], [[], [4]]]
    rows = Dataset.from_tensor_slices(constant(nested)).cache(str(tmp_path / "kept"))
    for _ in range(2):
        assert [x.to_list() for x in rows.batch(2)] == [nested[:2], nested[2:]]
    assert [values(x) for x in rows.unbatch()] == [[1], [2, 3], [], [4]]
    assert [x.to_list() for x in rows.batch(2).rebatch(3)] == [nested]
    made = Dataset.from_generator(lambda: nested, output_signature=rows.element_spec)
    assert [x.to_list() for x in made] == nested
    grids = Dataset.range(1, 3).map(lambda n: {"n": n, "x": tf.ones([n, n], tf.int32)})
    (batch,) = grids.ragged_batch(2)
    assert (values(batch["n"]), batch["x"].to_list()) == ([1, 2], [[[1]], [[1, 1], [1, 1]]])


def test_map_fn_takes_and_gives_sparse_rows():
    x = tf.sparse.from_dense([[0, 1], [2, 3]])
    for run in (tf.map_fn, tf.function(tf.map_fn)):
        assert values(tf.sparse.to_dense(run(lambda row: row * 2, x))) == [[0, 2], [4, 6]]


def test_the_shape_of_a_ragged_tensor():
    x = constant([[1, 2], [3]])
    assert (int(tf.shape(x)[0]), int(tf.size(x)), int(tf.rank(x))) == (2, 3, 2)
    assert tf.reshape([7, 8, 9], tf.shape(x)).to_list() == [[7, 8], [9]]
    assert tf.broadcast_to([[5], [6]], tf.shape(x)).to_list() == [[5, 5], [6]]
    assert [part.to_list() for part in tf.split(x, 2)] == [[[1, 2]], [[3]]]
    assert tf.squeeze(x[:, None], 1).to_list() == x.to_list()
    assert not x == constant([[1], [2, 3]])  # noqa: SIM201
    with raises(ValueError, "ragged", "row_lengths"):
        tf.shape(x)[1]


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda x: x[:, 0], ["ragged axis", "slice"]),
        (lambda x: x[5], ["5", "size 2"]),
        (lambda x: x + constant([[1], [2, 3]]), ["add", "rows of 2 and of 1"]),
        (lambda x: tf.transpose(x), ["RaggedTensor", "to_tensor"]),
        (lambda x: tf.gather(x, [2]), ["gather", "2 rows"]),
        (lambda x: tf.RaggedTensor.from_row_splits(x.values, [0, 4, 3]), ["4 before 3"]),
    ],
)
def test_a_mistake_with_a_ragged_tensor_is_named_eagerly_and_traced(mistake, words):
    for run in (mistake, tf.function(mistake)):
        with raises(tf.errors.InvalidArgumentError, *words):
            run(constant([[1, 2], [3]]))


def test_sparse_ops_never_make_the_dense_tensor():
    x = tf.SparseTensor([[0, 1], [2**39, 5]], [1.0, 2.0], [2**40, 2**40])
    doubled = tf.sparse.transpose(tf.sparse.add(x, x))
    assert values(doubled.indices) == [[1, 0], [5, 2**39]]
    assert values(tf.sparse.reduce_sum(doubled)) == 6
    assert values(tf.sparse.softmax(doubled).values) == [1, 1]


def test_an_optional_passes_through_a_traced_loop():
    @tf.function
    def total(numbers):
        found, maybe = tf.constant(0, tf.int64), numbers.get_next_as_optional()
        while maybe.has_value():
            found, maybe = found + maybe.get_value(), numbers.get_next_as_optional()
        return found, maybe

    found, last = total(iter(Dataset.range(5)))
    assert int(found) == 10
    with raises(tf.errors.InvalidArgumentError, "has_value"):
        last.get_value()


def test_ragged_constant_takes_arrays_and_refuses_a_list_that_holds_itself():
    assert constant([np.arange(2), np.arange(1)]).to_list() == [[0, 1], [0]]
    endless = []
    endless.append(endless)
    with raises(ValueError, "depth"):
        constant(endless)


def test_a_notebook_shows_each_innermost_row_after_its_indices():
    html = constant([[["<b>"], []], [["x"] * 30]])._repr_html_()
    assert all(each in html for each in ("(2, None, None)", "[0, 1]", "[1, 0]", "&lt;b&gt;", "⋯"))


def test_a_sparse_tensor_takes_sizes_from_tf_shape():
    assert tf.SparseTensor([[0, 1]], [7], (tf.shape([1, 2])[0], 3)).shape == [2, 3]


def test_explain_shows_a_ragged_or_sparse_argument_as_one():
    rows = tf.explain(lambda x, k, s: k, constant([[1.0], []]), tf.ones([]), tf.sparse.eye(2)).rows
    assert [(row.op, row.depth) for row in rows] == [
        ("argument x", 0), ("x.values", 1), ("x.row_splits", 1), ("argument k", 0),
        ("argument s", 0), ("s.indices", 1), ("s.values", 1), ("s.dense_shape", 1),
    ]  # fmt: skip
    assert (rows[0].static_shape, rows[0].note) == ("(2, None)", "a RaggedTensor")


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_gradient_passes_through_an_optional(wrap):
    square = wrap(lambda x: tf.experimental.Optional.from_value({"y": x * x}).get_value()["y"])
    x = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = square(x)
    assert float(tape.gradient(y, x)) == 6


def test_a_numpy_iterator_goes_on_from_where_it_was_saved():
    dataset = Dataset.range(9).shuffle(9)
    first, second = dataset.as_numpy_iterator(), dataset.as_numpy_iterator()
    next(first)
    second.restore(first.save())
    rest = list(first)
    assert len(rest) == 8 and list(second) == rest


@pytest.mark.parametrize(("row_shape", "width"), [([4], 4), ([None], 2), ([-1], 2)])
def test_sparse_batch_keeps_zeros(row_shape, width):
    batches = Dataset.range(3).map(tf.range).sparse_batch(3, row_shape)
    (batch,) = batches
    assert batches.element_spec.shape.as_list() == [None, 4 if width == 4 else None]
    assert batch.indices.numpy().tolist() == [[1, 0], [2, 0], [2, 1]]
    assert (batch.values.numpy().tolist(), batch.shape) == ([0, 0, 1], [3, width])
    with pytest.raises(tf.errors.InvalidArgumentError, match="2 does not fit into one of 1"):
        list(Dataset.range(3).map(tf.range).sparse_batch(3, [1]))


@pytest.mark.parametrize("lengths", [[2, 3], [2, (2, 1)], [2, 2, (1, 0, 2, 1), 3]])
def test_a_ragged_shape_from_lengths(lengths):
    shapes = tf.experimental.DynamicRaggedShape
    shape = shapes.from_lengths(lengths).with_dtype(tf.int32)
    assert (shape.static_lengths(), shape.dtype) == (lengths, tf.int32)
    assert shapes.from_tensor(tf.ones(shape)).static_lengths() == lengths
    if rows := shape.row_partitions:
        assert shapes.from_row_partitions(rows).static_lengths() == lengths[: len(rows) + 1]
        assert rows[-1].static_nvals == int(shape.inner_shape[0])


def test_a_composite_is_found_anywhere_in_a_list():
    with pytest.raises(ValueError, match="must have one rank"):
        tf.stack([1, constant([[1], [2, 3]])])
