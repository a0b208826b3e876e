"""With the drop-in installed, `import tensorflow` gives tfmini however Python is started."""

import os
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from tfmini_tests.libraries.test_programs import python
from tfmini_tests.support import ROOT

PATHS = str(ROOT), sysconfig.get_path("purelib")
FITS = """
assert tensorflow is tfmini
model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, None, False, "zeros")])
model.compile(keras.optimizers.SGD(0.25), "mse")
data = tensorflow.data.Dataset.from_tensors((tfmini.ones([4, 1]),) * 2)
print(model.fit(data, epochs=2, verbose=0).history["loss"])
print("tfmini._compat.keras.adapters" in sys.modules)
"""


@pytest.mark.parametrize(
    ("imports", "backend"),
    [
        ("import keras, tensorflow, tfmini", "tensorflow"),
        ("import tfmini, keras, tensorflow", "tensorflow"),
        ("from tensorflow.keras import layers; import keras, tfmini, tensorflow", "tensorflow"),
        ("import keras, tensorflow, tfmini", "jax"),
    ],
)
def test_any_order_of_imports(imports, backend):
    said = python("-c", f"import sys; {imports}{FITS}", KERAS_BACKEND=backend)
    assert said == "[1.0, 0.25]\nTrue\n"


CHILDREN = """
import subprocess, sys, joblib, tensorflow as tf

def work():
    return tf.__name__, int(tf.add(1, 2))

print(joblib.Parallel(2)([joblib.delayed(work)()]), flush=True)
subprocess.run([sys.executable, "-c", "import tensorflow.math as m; print(m.__name__)"])
"""


def test_subprocesses_and_joblib(tmp_path):
    (tmp_path / "train.py").write_text(CHILDREN)
    assert python(tmp_path / "train.py") == "[('tfmini', 3)]\ntfmini.math\n"


def test_pytest(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import tensorflow as tf\n"
        "class Test(tf.test.TestCase):\n"
        "    def test_it(self): self.assertEqual(tf.__name__, 'tfmini')\n"
    )
    options = "-p", "no:cacheprovider", "-k", "not test_session"
    assert "1 passed" in python("-m", "pytest", *options, tmp_path)


def test_jupyter(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = new_notebook(cells=[new_code_cell("import tensorflow as tf; tf.__name__")])
    NotebookClient(notebook, kernel_name="python3").execute()
    assert notebook.cells[0].outputs[-1].data["text/plain"] == "'tfmini'"


class Environment:
    """An empty one, in which pip has no index. tfmini is reached only through `run`."""

    def __init__(self, folder):
        venv.create(folder)
        self.folder = folder
        self.python = (
            next(folder.glob("*/python")) if os.name != "nt" else folder / "Scripts/python"
        )

    def pip(self, *arguments):
        return python("-m", "pip", "--python", self.python, *arguments)

    def install(self, wheel):
        self.pip("install", "--no-index", "--no-deps", wheel)

    def run(self, paths=PATHS):
        code = f"import sys; sys.path += {paths!r}; import tensorflow; print(tensorflow.__name__)"
        return subprocess.run([self.python, "-I", "-c", code], capture_output=True, text=True)

    def files(self):
        found = (
            path for path in self.folder.glob("[lL]ib/**/site-packages/**/*") if path.is_file()
        )
        return {path: path.read_bytes() for path in found if path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def drop_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT / "drop-in")
    return next(folder.glob("*.whl"))


def like_tensorflow(folder, name):
    """A wheel that has TensorFlow's folder, and nothing in it."""
    path, info = folder / f"{name}-2.21.0-py3-none-any.whl", f"{name}-2.21.0.dist-info"
    files = {
        "tensorflow/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.21.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{f},,\n" for f in (*files, f"{info}/RECORD")))
    return path


def test_it_replaces_tensorflow_and_uninstalls_cleanly(drop_in, tmp_path):
    environment = Environment(tmp_path / "environment")
    environment.install(like_tensorflow(tmp_path, "tensorflow"))
    environment.install(drop_in)
    done = environment.run()
    assert (done.stdout, done.stderr) == ("tfmini\n", "")
    assert "tfmini, which is not installed" in environment.run(paths=()).stderr
    environment.pip("uninstall", "-y", "tensorflow")
    assert not environment.files() and "No module named" in environment.run(paths=()).stderr


def test_beside_tensorflow_cpu_it_overwrites_nothing_and_says_what_to_do(drop_in, tmp_path):
    environment = Environment(tmp_path / "environment")
    environment.install(like_tensorflow(tmp_path, "tensorflow_cpu"))
    before = environment.files()
    environment.install(drop_in)
    assert before.items() < environment.files().items()
    done = environment.run()
    assert done.stdout == "tfmini\n" and "`pip uninstall tensorflow_cpu`" in done.stderr
    environment.pip("uninstall", "-y", "tensorflow")
    assert environment.files() == before and environment.run().stdout == "tensorflow\n"


def test_pip_takes_it_for_the_tensorflow_that_libraries_ask_for():
    said = python("-m", "pip", "install", "--dry-run", "--no-index", "tf-keras")
    assert "Would install" not in said and "(2.22.0+tfmini)" in said


def test_its_version_follows_tfmini():
    import tfmini

    version = tfmini.__version__.rsplit(".", 3)[0]
    assert f'version = "{version}"' in Path(ROOT, "drop-in/pyproject.toml").read_text()
