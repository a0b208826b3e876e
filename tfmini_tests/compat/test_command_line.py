"""`python -m tfmini`, and tfmini under the name tensorflow."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

import tfmini as tf
from tfmini._cli.main import main
from tfmini._compat.keras import loading

SCRIPT = """
import sys
import einops, numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
from tensorflow.nn import relu
import tensorflow.compat.v1.train as train
import beside, tfmini

assert tf is tfmini and relu is tfmini.nn.relu and v1.__spec__.name == "tfmini.compat.v1"
assert train is v1.train
try:
    import tensorflow.lite
except ModuleNotFoundError as error:
    print(error)
try:
    from tensorflow.nn import nope
except ImportError as error:
    print(error)

def mix(x):
    y = einops.rearrange(x, "b t (h d) -> (b h) d t", h=2)
    y = einops.repeat(einops.reduce(y, "b d t -> b t", "max"), "b t -> b (r t)", r=2)
    packed, sizes = einops.pack([y, y], "b t *")
    return einops.einsum(einops.unpack(packed, sizes, "b t *")[1], y, "b t, c t -> b c")

traced = tf.function(mix, input_signature=[tf.TensorSpec([None, None, 4])])
x = np.arange(24, dtype="float32").reshape(2, 3, 4)
for f in (mix, traced):
    np.testing.assert_array_equal(f(tf.constant(x)), mix(x))
assert "keras" not in sys.modules
print(__name__, sys.argv[1:])
raise KeyError("the end")
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def test_run_gives_a_script_tfmini_and_its_arguments(tmp_path):
    (tmp_path / "beside.py").touch()
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python("-m", "tfmini", "run", tmp_path / "script.py", "--help", "--", "a b")
    assert done.stderr.endswith("KeyError: 'the end'\n") and "runpy" not in done.stderr
    assert "tfmini has no tf.lite" in done.stdout and "tfmini has no tf.nn.nope" in done.stdout
    assert done.stdout.endswith("__main__ ['--help', '--', 'a b']\n") and done.returncode == 1


CHILDREN = """
import multiprocessing, sys
import tensorflow as tf

def work(_):
    return tf.__name__, int(tf.add(1, 2))

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(*pool.map(work, [0]), sys.argv[0].endswith("job.py"))
"""


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=pytest.mark.slow)])
def test_run_takes_a_module_and_reaches_its_children(method, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(CHILDREN)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    done = python("-m", "tfmini", "run", "-m", "job", method)
    assert done.stdout == "('tfmini', 3) True\n", done.stderr


def test_the_extension_loads_and_unloads(tmp_path):
    code = """
        import sys, types, IPython, traitlets.config
        quiet = traitlets.config.Config(HistoryManager={"enabled": False})
        shell = IPython.InteractiveShell(config=quiet, ipython_dir=sys.argv[1])
        shell.run_cell("%load_ext tfmini\\nimport tensorflow.math as m\\nprint(m.__name__)")
        shell.run_cell("import tensorflow.keras\\n%unload_ext tfmini")
        assert "tensorflow" not in sys.modules
        sys.modules["tensorflow"] = types.ModuleType("tensorflow")
        shell.run_cell("%load_ext tfmini")
    """
    done = python("-c", textwrap.dedent(code), tmp_path)
    assert done.stdout.startswith("tfmini.math\n") and "Restart the" in done.stdout, done.stderr


def test_the_demo():
    done = python("-m", "tfmini", "demo")  # in a process of its own, as it imports Keras
    shown = done.stdout
    assert done.returncode == 0 and "learnt [1. 2. 3.]" in shown, done.stderr
    assert shown.count("traced with x.shape = (10, None, None)") == 1
    assert "(10, columns, rows)  (10, 4, 5)" in shown and "stablehlo.reverse" in shown


@pytest.mark.parametrize("argv", [[], ["run"], ["run", "absent.py"], ["check"], ["walk"]])
def test_bad_usage(argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert "usage: python -m tfmini" in capsys.readouterr().err


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["check", "."])
        return status, [line.split("  (")[0] for line in capsys.readouterr().out.splitlines()]

    return run


def test_check_follows_imports_and_scopes(check):
    source = """\ufeffdef early(): return flow.lite.X
import tensorflow as flow, tensorflow.python.ops.rnn
from tensorflow import data, feature_column as r
from tensorflow.math import reduce_sum, zeta2
m = flow.math
m.nope(flow.reshape, flow.float32.max, "flow.text")  # flow.comment
def f(data): return data.shape, [m.x for m in data]
data.Dataset.nope; r.constant
raise SystemExit("never run")
"""
    assert check("a.py", source.replace("\n", "\r\n")) == (
        1,
        [
            "a.py:1: tf.lite.X",
            "a.py:2: tf.python.ops.rnn",
            "a.py:3: tf.feature_column",
            "a.py:4: tf.math.zeta2",
            "a.py:6: tf.math.nope",
            "a.py:8: tf.data.Dataset.nope",
            "a.py:8: tf.feature_column.constant",
            "1 file: tfmini lacks 7 names.",
        ],
    )


def test_check_knows_keras_without_importing_it(check):
    source = """import tensorflow as tf, keras
from tensorflow.keras.layers import Dense, CuDNNLSTM
tf.keras.Model.fit, tf.keras.backend.mean, tf.losses.Huber, keras.src.ops, keras.saving
tf.optimizers.schedules.CosineDecay, tf.compat.v2.keras.Input, tf.metrics.Nope, keras.engine
"""
    lacking = ["a.py:2: tf.keras.layers.CuDNNLSTM", "a.py:4: tf.keras.engine"]
    assert check("a.py", source)[1][:-1] == [*lacking, "a.py:4: tf.metrics.Nope"]
    assert not loading.is_serving()


def test_check_reads_saved_models(check, tmp_path):
    model = tf.Module()
    model.wave = tf.function(lambda x: tf.sinh(x), input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(model, tmp_path)
    graph = (tmp_path / "saved_model.pb").read_bytes()
    assert check("saved_model.pb", graph) == (0, ["1 file: no name is missing."])
    status, lines = check("saved_model.pb", graph.replace(b"Sinh", b"Nope"))
    assert status == 1 and "saved_model.pb:wave: tf.raw_ops.Nope" in lines
    assert check("saved_model.pb", graph[:50])[0] == 2


def test_check_reads_notebooks_with_magics(check):
    sources = [
        "!echo it's \\\n  here\n%matplotlib inline\nimport tensorflow as tf\ntf.ones?",
        "%%bash\ntf.shell (",
        "%%time\nx = (5\n  % tf.a)\nif x:\n    files = !ls\n%timeit -n 3 tf.b()",
        "def (",
        "await tf.c",
    ]
    cells = [{"cell_type": "markdown", "source": "tf.prose"}]
    cells += [{"cell_type": "code", "source": text.splitlines(True)} for text in sources]
    status, lines = check("n.ipynb", json.dumps({"cells": cells}))
    assert status == 2 and lines[:-1] == [
        "n.ipynb:cell 4:3: tf.a",
        "n.ipynb:cell 4:6: tf.b",
        "n.ipynb:cell 5:1: syntax error: invalid syntax",
        "n.ipynb:cell 6:1: tf.c",
    ]


@pytest.mark.parametrize(
    ("name", "content", "status", "line"),
    [
        ("a.py", b"# coding: latin-1\nimport tensorflow # \xe9", 0, "1 file: no name is missing."),
        ("a.py", "from helpers import tf; tf.nope", 0, "1 file: found no import of TensorFlow"),
        ("a.py", "\nprint 1", 2, "a.py:2: syntax error"),
        ("a.py", b"\xff\x00", 2, "a.py:1: "),
        ("a.py", "1" + "+1" * 5000, 2, "a.py:1: cannot be parsed"),
        ("a.ipynb", "[]", 2, "a.ipynb: is not a notebook"),
    ],
    ids=["latin-1", "no import", "syntax", "binary", "deep", "json"],
)
def test_check_names_what_it_cannot_read(check, name, content, status, line):
    found, lines = check(name, content)
    assert found == status and lines[0].startswith(line)
