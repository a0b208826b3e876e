"""GraphDefs and meta graphs: their guards, what cannot run, and their files."""

import glob

import pytest
from google.protobuf import text_format

import tfmini as tf
from tfmini_tests.support import raises

v1 = tf.compat.v1
FLOAT = 'attr {key: "T" value {type: DT_FLOAT}}'


def parsed(*nodes):
    return text_format.Parse(" ".join(f"node {{{node}}}" for node in nodes), v1.GraphDef())


def text(name, value):
    tensor = f'tensor {{dtype: DT_STRING string_val: "{value}"}}'
    return f"""name: "{name}" op: "Const" attr {{key: "dtype" value {{type: DT_STRING}}}}
        attr {{key: "value" value {{{tensor}}}}}"""


@pytest.fixture
def session():
    with tf.Graph().as_default(), v1.Session() as made:
        yield made


def test_an_imported_graph_reads_and_writes_no_file(session, tmp_path):
    (tmp_path / "own").write_text("text")
    nodes = [text("own", tmp_path / "own"), text("new", tmp_path / "new")]
    nodes += ['name: "read" op: "ReadFile" input: "own"']
    nodes += ['name: "write" op: "WriteFile" input: ["new", "own"]']
    tf.import_graph_def(parsed(*nodes, 'name: "after" op: "NoOp" input: "^write"'), name="")
    for fetch in ("read:0", "write", "after"):
        with raises(tf.errors.PermissionDeniedError, "File"):
            session.run(fetch)
    assert not (tmp_path / "new").exists()


def test_what_follows_an_unknown_op_runs_when_that_is_fed(session):
    nodes = f'name: "q" op: "Nope" {FLOAT}', f'name: "y" op: "Neg" input: "q" {FLOAT}'
    (y,) = tf.import_graph_def(parsed(*nodes), return_elements=["y:0"])
    with raises(tf.errors.UnimplementedError, "Nope"):
        session.run(y)
    assert session.run(y, {"import/q:0": 2}) == -2 and y.op.type == "Neg"


@pytest.mark.parametrize("source", ["y", "absent"])
def test_a_malformed_graph_is_refused(session, source):
    with raises(ValueError, "import_graph_def", "malformed"):
        tf.import_graph_def(parsed(f'name: "y" op: "Neg" input: "{source}" {FLOAT}'))


def test_a_failed_restore_changes_nothing(session, tmp_path):
    a, b, wide = tf.Variable(1.0), tf.Variable(2.0), tf.Variable([3.0, 4.0])
    path = v1.train.Saver({"a": a, "b": b}).save(session, f"{tmp_path}/model")
    with raises(ValueError, "shape"):
        v1.train.Saver({"a": b, "b": wide}).restore(session, path)
    assert session.run(b) == 2
    with tf.Graph().as_default(), v1.Session() as other:
        v1.train.import_meta_graph(f"{path}.meta")
        with raises(tf.errors.FailedPreconditionError, "restore"):
            other.run("Variable:0")


def test_graphs_reach_tensorboard_and_files(tmp_path):
    square = tf.function(lambda x: x * x)
    with tf.summary.create_file_writer(tmp_path).as_default():
        tf.summary.trace_on()
        square(tf.ones([2]))
        tf.summary.trace_export("square", 0)
        graph = square.get_concrete_function(tf.ones([2])).graph
        tf.summary.graph(graph)
    _, traced, whole = v1.train.summary_iterator(*glob.glob(f"{tmp_path}/events*"))
    (found,) = v1.RunMetadata.FromString(*traced.summary.value[0].tensor.string_val).function_graphs
    with open(tf.io.write_graph(graph, str(tmp_path), "square.pbtxt")) as file:
        written = text_format.Parse(file.read(), v1.GraphDef())
    assert found.pre_optimization_graph == v1.GraphDef.FromString(whole.graph_def) == written
    assert [node.op for node in written.node] == ["Placeholder", "Mul", "Identity"]
