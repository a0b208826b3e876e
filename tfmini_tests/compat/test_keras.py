"""The ways to Keras, each in a process of its own, since Keras is imported once for good."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tfmini as tf
from tfmini._compat.keras import patching
from tfmini_tests.support import raises

HAS_TENSORFLOW = importlib.util.find_spec("tensorflow") is not None
ON_TFMINI = "assert isinstance(keras.layers.Dense(1)(tf.ones([1, 1])), tfmini.Tensor)\n"
REFUSED = """
assert not hasattr(tf.keras, "layers")
for use in (lambda: exec("from tfmini.keras import layers"), lambda: tf.optimizers.SGD):
    try:
        use()
    except (ImportError, AttributeError) as error:
        print(error)
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments, backend="tensorflow"):
        env = os.environ | {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": backend}
        done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_with_keras(marks, python):
    folder = Path(__file__).parents[1] / "with_keras"
    assert " passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", marks, folder)


@pytest.mark.skipif(HAS_TENSORFLOW, reason="`import keras` would choose TensorFlow")
def test_with_no_tensorflow_installed_import_keras_finds_tfmini(python):
    python("-c", "import tfmini, tfmini as tf, keras\n" + ON_TFMINI)


@pytest.mark.slow
def test_run_serves_import_keras(python, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import keras, tfmini, tensorflow as tf\n" + ON_TFMINI)
    python("-m", "tfmini", "run", script)


@pytest.mark.slow
def test_another_backend_is_kept(python):
    kept = "import keras, jax\nassert isinstance(keras.ops.ones(1), jax.Array)"
    said = python("-c", "import tfmini as tf" + REFUSED + kept, backend="jax")
    assert said.count("KERAS_BACKEND=tensorflow") == 2


def test_nothing_but_one_of_its_names_imports_keras(python):
    start = "import sys, tfmini as tf; tf.train.Checkpoint(); dir(tf.keras), dir(tf.optimizers)"
    assert python("-c", start + "; print({'keras', 'tensorflow'} & {*sys.modules})") == "set()\n"


def test_tensorflow_itself_is_kept(python):
    start = "import sys, types, tfmini as tf; sys.modules['tensorflow'] = types.ModuleType('real')"
    said = python("-c", start + REFUSED + "assert 'keras' not in sys.modules")
    assert said.count("from tfmini import keras") == 2


@pytest.mark.parametrize("version", ["2.15.0", "3.1.1", "3.160.0"])
@pytest.mark.parametrize("use", ["tf.keras.layers", "tf.load_ipython_extension(0); import keras"])
def test_an_untested_keras_is_refused(version, use, python, tmp_path):
    (tmp_path / f"keras-{version}.dist-info").mkdir()
    (tmp_path / f"keras-{version}.dist-info/METADATA").write_text(f"Version: {version}")
    start = f"import sys, tfmini as tf; sys.path.insert(0, {str(tmp_path)!r})"
    said = python("-c", f"{start}\ntry: {use}\nexcept ImportError as error: print(error)")
    assert f"but {version} is installed" in said and "pip install" in said


def test_the_tested_keras_is_the_one_that_is_required():
    assert (
        f'"keras>={patching.TESTED},'
        in Path(__file__).parents[2].joinpath("pyproject.toml").read_text()
    )


def test_a_patch_whose_target_has_gone_fails():
    with raises(ImportError, "Layer.gone", "pip install"):
        patching.replace(type("Layer", (), {}), "gone", print)


def test_the_version_is_tensorflows():
    assert tf.__version__ == tf.version.VERSION and tf.__version__.startswith("2.22.0+tfmini.")


def test_text_and_bytes():
    assert tf.compat.as_bytes("é", "latin-1") == b"\xe9" and tf.compat.as_str("é".encode()) == "é"
    with raises(TypeError, "as_text", ".numpy()"):
        tf.compat.as_text(tf.constant("a"))


def test_compat_v1_does_not_pass_keras_losses_for_its_own():
    with raises(AttributeError, "tf.compat.v1.losses.Huber"):
        tf.compat.v1.losses.Huber  # noqa: B018


def test_variable_creators_nest_innermost_first():
    class Tagged(tf.Variable):
        def __init__(self, tag):
            self.tag = tag

    def naming(suffix):
        return lambda make, name, **rest: make(name=f"{name}_{suffix}", **rest)

    with tf.variable_creator_scope(naming("outer")), tf.variable_creator_scope(naming("inner")):
        assert tf.Variable(1.0, name="v").name == "v_inner_outer:0"
    with tf.variable_creator_scope(lambda make, initial_value, **rest: initial_value):
        assert tf.Variable(3) == 3
    with tf.variable_creator_scope(lambda make, **rest: Tagged("tag")):
        assert tf.Variable(3).tag == "tag"
    assert tf.Variable(1.0, name="v").name == "v:0"
