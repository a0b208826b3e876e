"""Meta graphs, frozen graphs and SavedModels of TensorFlow 1 pass both ways."""

import numpy as np
import pytest

import tfmini

tensorflow = pytest.importorskip("tensorflow")
OURS, THEIRS = tfmini.compat.v1, tensorflow.compat.v1
X = np.random.default_rng(0).standard_normal([4, 3, 3, 2]).astype(np.float32)


def build(tf, use_resource=True):
    tf.set_random_seed(1)
    x, keep = (
        tf.placeholder(tf.float32, [None, 3, 3, 2], "x"),
        tf.placeholder_with_default(1.0, [], "keep"),
    )
    with tf.variable_scope("net", use_resource=use_resource):
        h = tf.nn.relu(tf.nn.conv2d(x, tf.get_variable("k", [2, 2, 2, 4]), 1, "SAME"))
        h = tf.reshape(tf.nn.max_pool(h, 2, 2, "VALID"), [-1, 4])
        h += tf.nn.embedding_lookup(tf.get_variable("table", [5, 4]), tf.argmax(h, 1))
        logits = tf.nn.xw_plus_b(
            tf.nn.dropout(h, keep), tf.get_variable("w", [4, 3]), tf.zeros([3])
        )
        count = tf.train.get_or_create_global_step()
    tf.nn.softmax(logits, name="y")
    loss = tf.identity(tf.losses.sparse_softmax_cross_entropy([0, 1, 2, 0], logits), "loss")
    tf.summary.scalar("seen", loss)
    tf.py_func(np.sin, [loss], tf.float32, name="python")
    tf.train.AdamOptimizer(0.1).minimize(loss, count, name="train")


def steps(tf, session):
    fetches = ["loss:0", "train", tf.summary.merge_all()]
    found = [session.run(fetches, {"x:0": X}) for _ in range(3)]
    assert tf.Summary.FromString(found[-1][2]).value[0].simple_value == found[-1][0]
    return [loss for loss, *_ in found] + [session.run(tf.train.get_global_step())]


@pytest.mark.parametrize(
    ("writer", "reader", "use_resource"),
    [(OURS, THEIRS, True), (THEIRS, OURS, True), (THEIRS, OURS, False)],
    ids=["out", "in", "in, with reference variables"],
)
def test_training_resumes_and_a_frozen_graph_runs(writer, reader, use_resource, tmp_path):
    with writer.Graph().as_default(), writer.Session() as session:
        build(writer, use_resource)
        session.run(writer.global_variables_initializer())
        steps(writer, session)
        path = writer.train.Saver().save(session, str(tmp_path / "model"))
        frozen = writer.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        y, losses = session.run("y:0", {"x:0": X}), steps(writer, session)
    with reader.Graph().as_default(), reader.Session() as session:
        saver = reader.train.import_meta_graph(f"{path}.meta")
        session.run(reader.global_variables_initializer())
        saver.restore(session, reader.train.latest_checkpoint(str(tmp_path)))
        np.testing.assert_allclose(steps(reader, session), losses, rtol=1e-4)
        again = saver.save(session, str(tmp_path / "again"))
        y_again = session.run("y:0", {"x:0": X})
    with writer.Graph().as_default(), writer.Session() as session:
        writer.train.import_meta_graph(f"{again}.meta").restore(session, again)
        np.testing.assert_allclose(session.run("y:0", {"x:0": X}), y_again, rtol=1e-4)
    with reader.Graph().as_default(), reader.Session() as session:
        reader.graph_util.import_graph_def(reader.GraphDef.FromString(frozen.SerializeToString()))
        np.testing.assert_allclose(session.run("import/y:0", {"import/x:0": X}), y, rtol=1e-4)


def test_a_saved_model_with_a_table_and_an_asset_opens(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    folder = str(tmp_path / "model")
    with THEIRS.Graph().as_default(), THEIRS.Session() as session:
        words = THEIRS.placeholder(THEIRS.string, [None], "words")
        source = THEIRS.lookup.TextFileInitializer(
            str(tmp_path / "words.txt"), THEIRS.string, -2, THEIRS.int64, -1
        )
        ids = THEIRS.lookup.StaticHashTable(source, 2).lookup(words)
        y = THEIRS.gather(THEIRS.Variable([1.0, 2.0, 3.0], use_resource=False), ids, name="y")
        session.run(THEIRS.global_variables_initializer())
        THEIRS.saved_model.simple_save(
            session, folder, {"w": words}, {"y": y}, THEIRS.tables_initializer()
        )
    (tmp_path / "words.txt").unlink()
    loaded = tfmini.saved_model.load(folder)
    with tfmini.GradientTape() as tape:
        y = loaded.signatures["serving_default"](w=["b", "?"])["y"]
    assert y.numpy().tolist() == [2, 3]
    assert np.array(tfmini.convert_to_tensor(tape.gradient(y, loaded.variables[0]))).tolist() == [
        0,
        1,
        1,
    ]
    assert loaded.prune("words:0", "y:0")(["a"]).numpy().tolist() == [1]
    with OURS.Graph().as_default(), OURS.Session() as session:
        assert (
            "serving_default"
            in OURS.saved_model.loader.load(session, ["serve"], folder).signature_def
        )
        assert session.run("y:0", {"words:0": ["b"]}).tolist() == [2]
