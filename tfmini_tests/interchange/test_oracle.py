"""Against TensorFlow itself, where that is installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tfmini as tf
from tfmini_tests.interchange import extremes, models, rows, trips
from tfmini_tests.op_table.draw import ANY
from tfmini_tests.op_table.row import families, rows_of
from tfmini_tests.support import expect_none, on_numpy

pytestmark = pytest.mark.slow
MODELS = ["recurrence", "vocabulary", "growing_list", "training_step", "seeded_noise", "mapped"]
GAPS = {
    ("nn.softmax_cross_entropy_with_logits", "in"),  # TensorFlow saves a wrong shape for one sample
    ("lookup.StaticHashTable", "in"),  # TensorFlow does not save a table that nothing holds
    ("Variable.__getitem__", "in"),  # nor a variable
    ("io.parse_sequence_example", "out"),
    ("io.parse_single_sequence_example", "out"),
}


@pytest.fixture
def tensorflow():
    return pytest.importorskip("tensorflow")


@pytest.mark.parametrize("name", MODELS)
def test_tensorflow_loads_and_differentiates_what_tfmini_saves(name, tensorflow, tmp_path):
    module, inputs = getattr(models, name)(tf)
    tf.saved_model.save(module, tmp_path, module.serve)
    found = trips.answers(tensorflow, tensorflow.saved_model.load(str(tmp_path)), inputs)
    trips.assert_alike(found, trips.answers(tf, module, inputs))


def test_a_server_needs_only_the_graph(tensorflow, tmp_path):
    module, (lines, _) = models.vocabulary(tf)
    tf.saved_model.save(module, tmp_path)
    with tensorflow.compat.v1.Session(graph=tensorflow.Graph()) as session:
        meta = tensorflow.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        served = meta.signature_def["serving_default"]
        found = session.run(served.outputs["output_0"].name, {served.inputs["lines"].name: lines})
    trips.assert_alike([found], [module.serve(lines).numpy()])


@pytest.mark.parametrize("direction", ["out", "in"])
@pytest.mark.parametrize("family", families())
def test_every_row_makes_the_trip(family, direction, tensorflow):
    chosen = [row for row in rows_of(family) if (row.name, direction) not in GAPS]
    with on_numpy():
        found = [rows.faults(tensorflow, direction, row, 0, "none")[0] for row in chosen]
    assert not any(found)


@pytest.mark.parametrize("family", families())
def test_long_and_extreme_calls_are_exported_exactly_or_refused(family, tensorflow):
    # These are made of the other families' ops, and take long to write.
    dtypes = ("float64", "string") if family in ("ragged", "sparse") else ANY
    found = [x for row in rows_of(family) for x in extremes.verdicts(tensorflow, row, 0, dtypes)]
    assert any(verdict == "exact" for verdict, _ in found)
    expect_none(text for verdict, text in found if verdict == "wrong")


def test_the_two_take_turns_at_a_run(tensorflow, tmp_path):
    def run(library, folder, legs=1):
        command = ["-m", "tfmini_tests.interchange.resume", library, tmp_path / folder, str(legs)]
        env = os.environ | {"PYTHONPATH": str(Path(tf.__file__).parents[1])}
        return json.loads(subprocess.check_output([sys.executable, *command], env=env))

    *_, found = (run(library, "turns") for library in ("tfmini", "tensorflow", "tfmini"))
    trips.assert_alike(found, run("tensorflow", "alone", 3))


@pytest.mark.parametrize("rooted", [False, True])
def test_tensorflow_reads_a_replaced_checkpoint_and_passes_an_iterator(
    rooted, tensorflow, tmp_path
):
    def make(tf, w):
        rows = iter(tf.data.Dataset.range(3))
        return tf.train.Checkpoint(w) if rooted else tf.train.Checkpoint(w=w, rows=rows)

    for value in (1, 2):
        prefix = make(tf, tf.Variable(value)).write(tmp_path / "c")
    status = make(tensorflow, w := tensorflow.Variable(9)).read(prefix).expect_partial()
    assert int(w) == 2 and (not rooted or status.assert_consumed())
