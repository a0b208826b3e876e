"""Programs on TensorFlow's libraries give the answers that were recorded on TensorFlow."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tfmini_tests.support import ROOT

pytestmark = pytest.mark.timeout(1200)
HERE = Path(__file__).parent


def python(*arguments, **environment):
    command, env = [sys.executable, *map(str, arguments)], os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("file", [path.stem for path in sorted(HERE.glob("*.json"))])
def test_programs(file):
    assert " agrees" in python("-m", "tfmini_tests.libraries.run", "check", file)


MODELS = """
import sys, tensorflow as tf
keras = tf.keras

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1)
    def call(self, x):
        return self.dense(x)

def trained():
    w, optimizer = tf.Variable([1.0]), keras.optimizers.Adam()
    optimizer.apply_gradients([(tf.ones([1]), w)])
    return {"w": w, "optimizer": optimizer}

(built := Net())(tf.ones([1, 2]))
stack = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
checkpoints = {"stack": stack, "built": built, "trained": trained()}
for name, thing in checkpoints.items():
    tf.train.Checkpoint(it=thing).write(f"{sys.argv[1]}/{name}{keras.__version__[0]}")
for name, thing in [*checkpoints.items(), ("built", Net())] * int(sys.argv[2]):
    try:
        tf.train.Checkpoint(it=thing).read(f"{sys.argv[1]}/{name}{5 - int(keras.__version__[0])}")
    except ValueError as error:
        print(error)
"""


def test_one_keras_refuses_the_checkpoints_of_the_other(tmp_path):
    python("-c", MODELS, tmp_path, 0, TF_USE_LEGACY_KERAS="1")
    said = python("-c", MODELS, tmp_path, 1, TF_USE_LEGACY_KERAS="0")
    assert said.count("written by Keras 2") == said.count("TF_USE_LEGACY_KERAS=1") == 4
    said = python("-c", MODELS, tmp_path, 1, TF_USE_LEGACY_KERAS="1")
    assert said.count("written by Keras 3") == 4


REPLICAS = """
import tensorflow as tf
two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, None, False, "ones", input_shape=[1])])
    model.compile("sgd", "mse", ["mae"], run_eagerly=True)
print(model.train_on_batch(tf.constant([[1.0], [3.0]]), tf.zeros([2, 1])))
"""


def test_an_eager_step_on_two_replicas_logs_one_value():
    assert python("-c", REPLICAS, TF_USE_LEGACY_KERAS="1") == "[5.0, 2.0]\n"


def test_the_variable_works_with_no_alias():
    code = "import tfmini as tf; print(tf.keras.layers.Dense.__module__)"
    assert python("-c", code, TF_USE_LEGACY_KERAS="true").startswith("tf_keras.")


def test_probability_imports_where_tf_keras_is_keras_2():
    code = """if True:
        import tensorflow as tf, tensorflow_probability as tfp
        print(tfp.distributions.Normal(2.0, 1.0).mean().numpy(), tf.compat.v1.layers.Dense)
    """
    assert python("-c", code, TF_USE_LEGACY_KERAS="1").startswith("2.0 <class 'tf_keras.")


def test_both_kerases_share_a_process():
    code = """if True:
        import tf_keras, keras, tensorflow as tf
        for each in (keras, tf_keras):
            x = each.Input([2])
            model = each.Model(x, each.layers.Dense(1, kernel_initializer="ones")(x) + 1)
            print(float(model(tf.ones([1, 2]))[0, 0]))
    """
    assert python("-c", code) == "3.0\n3.0\n"
