"""The checkpoint file: every dtype, version 1 for good, damage, and saves that do not finish."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tfmini as tf
from tfmini_tests.support import raises

HERE = Path(__file__).parent
Checkpoint, V = tf.train.Checkpoint, tf.Variable
NUMBERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples():
    """By dtype: a transposed matrix, a scalar and an empty array."""
    matrices = {
        "bool": np.array([[True, False, False], [True, True, False]]),
        "string": np.array([[b"", b"a\0\0", b"\xff"], ["é".encode(), b"bc", b"\0"]], object),
        "complex64": np.arange(6, dtype=np.complex64).reshape(2, 3) * (1 - 2j),
        "complex128": np.arange(6).reshape(2, 3) * (0.1 - 2j),
    }
    for dtype in map(tf.as_dtype, NUMBERS.split()):
        last = np.nan if dtype.is_floating else 5
        matrices[dtype.name] = np.array(
            [[dtype.min, 1, 2], [dtype.max, -0.0, last]], object
        ).astype(dtype.as_numpy_dtype)
    return {name: [m.T, m[1, 0:1].reshape(()), m[:, :0]] for name, m in matrices.items()}


def everything(filled):
    """What version_1.safetensors holds, or the same objects with other values."""

    def variable(array):
        blank = np.full_like(array, b"x") if array.dtype == object else np.ones_like(array)
        return V(array if filled else blank, dtype=array.dtype)

    model, optimizer = tf.Module(), tf.optimizers.SGD(0.5 if filled else 9.0, momentum=0.5)
    model.w = V([1.0, 2.0] if filled else [0.0, 0.0])
    model.tied = (model.w,)
    optimizer.apply([[1.0, 1.0]], [model.w]) if filled else optimizer.build([model.w])
    return Checkpoint(
        dtypes={name: [variable(a) for a in arrays] for name, arrays in samples().items()},
        model=model,
        optimizer=optimizer,
        generator=tf.random.Generator.from_state([1, 2, 3] if filled else [0, 0, 0], "philox"),
    )


def bits(array):
    array = np.asarray(array, object if isinstance(array, bytes) else None)
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


@pytest.mark.parametrize("source", ["written now", "version 1"])
def test_every_dtype_and_object_comes_back_bit_for_bit(source):
    fixture = HERE / "checkpoints" / "version_1"
    prefix = everything(True).save("c") if source == "written now" else fixture
    checkpoint = everything(False)
    checkpoint.restore(prefix).assert_consumed()
    for name, arrays in samples().items():
        assert [bits(v.numpy()) for v in checkpoint.dtypes[name]] == [bits(a) for a in arrays]
    assert checkpoint.model.w.numpy().tolist() == [0.5, 1.5]
    assert [v.numpy().tolist() for v in checkpoint.optimizer.variables] == [1, 0.5, [-0.5, -0.5]]
    assert checkpoint.generator.state.numpy().tolist() == [1, 2, 3]
    assert int(checkpoint.save_counter) == 1


def test_a_version_1_index_is_read():
    assert tf.train.latest_checkpoint(HERE / "checkpoints") == str(HERE / "checkpoints/version_1")


def test_views_are_saved_as_they_look_in_a_plain_safetensors_file():
    x = tf.reshape(tf.range(6), [2, 3])
    for _ in range(8):  # past a handful of shapes, NumPy's kernels give strided views
        x = tf.concat([x, x[:1]], 0)
        w = V(tf.transpose(x)[::-1])
        Checkpoint(w=w).write("c")
        stored = safetensors.numpy.load_file("c.safetensors")["w/.ATTRIBUTES/VARIABLE_VALUE"]
        np.testing.assert_array_equal(stored, x.numpy().T[::-1])
    Path("ordinary").touch()
    assert os.stat("c.safetensors").st_mode == os.stat("ordinary").st_mode


def test_no_damage_to_any_byte_restores_a_wrong_value():
    def make(n):
        return Checkpoint(a=V([n, n]), s=V(str(n)), z=V(complex(n)))

    path = Path(make(1).write("c") + ".safetensors")
    good = path.read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    checkpoint = make(0)
    for data in (*flipped, *(good[:i] for i in range(0, len(good), 7)), good + b"\0"):
        path.write_bytes(data)
        errors = tf.errors.DataLossError, tf.errors.UnimplementedError
        with pytest.raises(errors, match="c.safetensors") as caught:
            checkpoint.read("c")
        assert caught.type is errors[0] or "format version" in str(caught.value)
    assert checkpoint.a.numpy().tolist() == [0, 0] and checkpoint.s.numpy() == b"0"


def test_files_of_other_kinds_and_later_versions_are_named():
    safetensors.numpy.save_file({"w": np.ones(2)}, "other.safetensors")
    with pytest.raises(tf.errors.DataLossError, match="no tfmini checkpoint"):
        Checkpoint().read("other.safetensors")
    safetensors.numpy.save_file(
        {}, "c.safetensors", {"format": "tfmini-checkpoint", "version": "2"}
    )
    with pytest.raises(tf.errors.UnimplementedError, match="version 2.*Upgrade"):
        Checkpoint().read("c")


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"version": 1, "managed": 3}', json.dumps({"version": 1, "expired": ["../x"]})],
)
def test_a_damaged_index_is_named(text):
    Path("checkpoint.json").write_text(text)
    for call in (tf.train.latest_checkpoint, lambda _: Checkpoint().save("c")):
        with pytest.raises(tf.errors.DataLossError, match="checkpoint.json is damaged"):
            call(".")


@pytest.mark.parametrize(
    ("function", "call"), [("fsync", 0), ("fsync", 2), ("replace", 0), ("replace", 1)]
)
def test_a_failing_write_leaves_the_last_good_checkpoint(function, call, monkeypatch):
    manager = tf.train.CheckpointManager(Checkpoint(w=V(1)), "m", 1)
    manager.save()
    manager.checkpoint.w.assign(2)
    real, calls = getattr(os, function), iter(range(9))

    def failing(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, function, failing)
        with pytest.raises(tf.errors.ResourceExhaustedError, match="No space"):
            manager.save()
    assert tf.train.latest_checkpoint("m") == manager.restore_or_initialize() == "m/ckpt-1"
    assert int(manager.checkpoint.w) == 1 and manager.save() == "m/ckpt-2"


def test_weights_under_a_checkpoints_name_are_not_replaced():
    safetensors.numpy.save_file({"w": np.ones(2)}, "model.safetensors")
    with raises(tf.errors.AlreadyExistsError, "model.safetensors", "another prefix"):
        Checkpoint().write("model")
    assert list(safetensors.numpy.load_file("model.safetensors")) == ["w"]


def test_a_link_is_read_and_replaced_but_never_written_through():
    Checkpoint(w=V(1)).write("blob")
    os.symlink("blob.safetensors", "c.safetensors")
    (checkpoint := Checkpoint(w=V(0))).read("c")
    checkpoint.w.assign_add(1), checkpoint.write("c")
    key = "w/.ATTRIBUTES/VARIABLE_VALUE"
    assert [tf.train.load_variable(prefix, key) for prefix in ("blob", "c")] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("size", [2, 2**18])
def test_no_file_stays_open_and_what_waits_outlives_it(size, tmp_path):
    prefix = Checkpoint(a=V(1), late=[V(tf.range(size)), V("text")]).write("c")
    checkpoint, reader = Checkpoint(a=V(0)), tf.train.load_checkpoint(prefix)
    status = checkpoint.read(prefix)
    with raises(ValueError, "shape") as _kept_traceback:
        Checkpoint(a=V([0, 0])).read(prefix)
    held = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    assert str(tmp_path / "c.safetensors") not in "".join(
        [*held, Path("/proc/self/maps").read_text()]
    )
    Path("c.safetensors").write_bytes(b"")
    checkpoint.late = [V(tf.zeros([size], tf.int32)), V("")]
    status.assert_consumed()
    np.testing.assert_array_equal(checkpoint.late[0], range(size))
    assert checkpoint.late[1] == reader.get_tensor("late/1/.ATTRIBUTES/VARIABLE_VALUE") == b"text"


def test_a_file_that_another_program_holds_is_deleted_by_a_later_save(monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "The file is being used by another process", path)

    manager = tf.train.CheckpointManager(Checkpoint(), "m", 1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "remove", refuse)
        assert [manager.save(), manager.save()] == ["m/ckpt-1", *manager.checkpoints]
    manager.save()
    assert [path.name for path in Path("m").glob("ckpt*")] == ["ckpt-3.safetensors"]


def test_a_file_system_without_locks_still_saves(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert Checkpoint().save("m/c") == tf.train.latest_checkpoint("m")


@pytest.mark.skipif(sys.platform != "linux", reason="The writers fork.")
@pytest.mark.parametrize("writer", ["killed_at_each_line", "cut_off_within_the_file", "racing"])
def test_writers_in_other_processes(writer):
    done = subprocess.run(
        [sys.executable, "-m", "tfmini_tests.checkpoint_writers", writer],
        env={**os.environ, "PYTHONPATH": str(HERE.parent)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("late", [False, True])
def test_a_version_1_training_run_resumes(late):
    w, optimizer = V([0.0, 0.0]), tf.optimizers.Adam(9.0)
    rows, generator = iter(tf.data.Dataset.range(9).shuffle(9)), tf.random.Generator.from_seed(0)
    None if late else optimizer.build([w])
    checkpoint = Checkpoint(w=w, optimizer=optimizer, rows=rows, generator=generator)
    status = checkpoint.read(HERE / "checkpoints" / "version_1_training")
    optimizer.apply([tf.constant([3.0, 1.0])], [w])
    status.assert_consumed()
    np.testing.assert_allclose(w, [0.04111946, 2.633163], rtol=1e-4)
    assert [int(row) for row in rows] == [8, 7, 2, 6, 0, 3, 4]
    assert generator.state.numpy().tolist() == [517, 0, 0]
