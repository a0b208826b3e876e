"""The accelerator paths with no accelerator: stand-in devices, tf.config, and lowering."""

import re
import subprocess
import sys

import numpy as np
import pytest

import tfmini as tf
from tfmini._core import devices
from tfmini._engine import choice, host, xla
from tfmini_tests.op_table import run
from tfmini_tests.op_table.draw import draws
from tfmini_tests.op_table.row import families, rows_of
from tfmini_tests.support import ROOT, expect_none, raises, run_python

# TensorFlow's edges of bins; a few scalars; and integers that float32 would round.
WIDE_ON_PURPOSE = {
    "histogram_fixed_width",
    "histogram_fixed_width_bins",
    "image.central_crop",
    "math.polygamma",
    "math.reduce_euclidean_norm",
    "math.zeta",
    *("random.gamma", "random.poisson", "random.stateless_binomial"),
    *("random.stateless_gamma", "random.stateless_poisson"),
}


def test_on_stand_in_devices():
    command = "-m pytest -q -p tfmini_tests.stand_ins tfmini_tests/accelerator_paths.py"
    done = subprocess.run(
        [sys.executable, *command.split()], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stdout


def test_the_first_lines_of_a_gpu_script():
    code = """
    import jax, tfmini_tests.stand_ins
    gpus, (cpu, _) = map(tf.config.list_physical_devices, ["GPU", "CPU"])
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.set_visible_devices(gpus[1], "GPU")
    x = tf.function(lambda: tf.ones([2]) + 1, jit_compile=True)()
    print(jax.config.jax_pjrt_client_create_options, x.device[-5:], x.to_jax().device.id)
    print(len(tf.config.list_logical_devices("GPU")), tf.test.gpu_device_name())
    tf.config.experimental.set_memory_growth(gpus[0], True)  # which changes nothing
    tf.config.set_visible_devices([], "GPU")
    """
    done = run_python(code, check=False)
    assert done.stdout == "{'preallocate': False} GPU:0 3\n1 /device:GPU:0\n", done.stderr
    assert "RuntimeError: set_visible_devices: devices cannot be modified" in done.stderr


def test_one_cpu_becomes_several_devices():
    code = """
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
    total = strategy.reduce("SUM", tf.function(lambda: strategy.run(lambda: tf.ones([])))(), None)
    print(len(tf.config.list_physical_devices("CPU")), int(total))
    """
    assert run_python(code, JAX_NUM_CPU_DEVICES="1").stdout == "1 3\n"


def test_a_gpu_is_limited_and_split():
    code = """
    import jax, tfmini_tests.stand_ins
    from tfmini._engine import device_config
    device_config._statistics = lambda *_: {"bytes_limit": 6 * 2**30}  # three quarters of it
    gpu = tf.config.list_physical_devices("GPU")[0]
    limit = tf.config.LogicalDeviceConfiguration(1024)
    tf.config.set_logical_device_configuration(gpu, [limit] * 2)
    strategy = tf.distribute.MirroredStrategy()
    total = strategy.reduce("SUM", tf.function(lambda: strategy.run(lambda: tf.ones([])))(), None)
    print(jax.config.jax_pjrt_client_create_options["memory_fraction"], int(total))
    """
    assert run_python(code).stdout == "0.25 3\n"


def test_bad_and_late_settings_say_so():
    cpu, part = tf.config.list_physical_devices("CPU")[0], tf.config.LogicalDeviceConfiguration
    assert tf.ones([1]).device
    with raises(RuntimeError, "start of the program"):
        tf.config.set_logical_device_configuration(cpu, [part()] * 2)
    with raises(ValueError, "memory_limit"):
        tf.config.set_logical_device_configuration(cpu, [part(100)])
    with raises(ValueError, "must be a GPU"):
        tf.config.experimental.set_memory_growth(cpu, True)
    with raises(ValueError, "list_physical_devices"):
        tf.config.set_visible_devices("CPU:0")


def test_placement_is_logged(capsys):
    tf.debugging.set_log_device_placement(True)
    try:
        with tf.device("CPU:1"):
            tf.function(tf.sin)(tf.cos(1.0))
    finally:
        tf.debugging.set_log_device_placement(False)
    assert re.findall(r"op (\w+) in device \S+CPU:1", capsys.readouterr().err)[-2:] == [
        "cos",
        "sin",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("family", families())
def test_every_op_and_gradient_lowers_for_cuda_and_tpu(family, monkeypatch):
    """The calls run on NumPy, and each program is lowered as it would be on that platform."""
    faults, lowered, jax_device = set(), [], devices.default_device().jax

    def compile_at_once(programs, key, program, reason):
        narrow = not any(
            s.dtype.real_dtype is tf.float64 for s in [*program.arguments, *program.results]
        )
        for platform, kind in [("cuda", "GPU"), ("tpu", "TPU")]:
            executable = xla.Executable(program, devices.Device(kind, 0, jax_device), row.name)
            try:
                lowered.append(text := executable.lower(executable.plain, (platform,)).as_text())
            except Exception as error:
                faults.add(f"{row.name} on {platform}: {error!r:.200}")
                continue
            is_wide = re.search(r"stablehlo\.(?!constant|convert).*\dxf64>", text)
            if narrow and is_wide and row.name not in WIDE_ON_PURPOSE:
                faults.add(f"{row.name} computes in float64")
            if re.search(r"stablehlo\.convolution.*-> tensor<[\dx]*u?i\d+>", text):
                faults.add(f"{row.name} convolves integers, which cuDNN refuses")
        return choice.keep(programs.thread.chosen, key, lambda values: host.run(program, values))

    real = choice.Programs.compile_at_once
    monkeypatch.setattr(
        choice.Programs,
        "compile_at_once",
        lambda programs, *rest: (real if programs.always_compile else compile_at_once)(
            programs, *rest
        ),
    )
    tf.config.set_engine("xla")
    for row in rows_of(family):
        calls = [c for c in [*row.samples, *draws(row, 4)] if all(map(np.size, c.arrays))]
        by_dtypes = {tuple(x.dtype for x in call.arrays): call for call in calls[::-1]}
        for position, call in enumerate(list(by_dtypes.values())[::-1][:3]):
            results = run.attempt(run.eager, tf, row, call)
            if not (position or row.random or isinstance(results, run.Failure)):
                run.attempt(run.gradients, tf, row, call, results)
    tf.config.set_engine("auto")  # which forgets these launches
    expect_none(sorted(faults))
    assert lowered or family == "debugging"  # whose checks of small arguments stay on the host
