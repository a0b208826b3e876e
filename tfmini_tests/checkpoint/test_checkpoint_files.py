"""The checkpoint file: every dtype, version 1 for good, damage, and saves that do not finish."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests import stored
from tfmini_tests.support import raises

HERE = Path(__file__).parent
Checkpoint, V = tf.train.Checkpoint, tf.Variable
DATA, KEY = ".data-00000-of-00001", "w/.ATTRIBUTES/VARIABLE_VALUE"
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
    """What version_1.safetensors holds but for its optimizer, or the same with other values."""

    def variable(array):
        blank = np.full_like(array, b"x") if array.dtype == object else np.ones_like(array)
        return V(array if filled else blank, dtype=array.dtype)

    model = tf.Module()
    model.w = V([0.5, 1.5] if filled else [0.0, 0.0])
    model.tied = (model.w,)
    return Checkpoint(
        dtypes={name: [variable(a) for a in arrays] for name, arrays in samples().items()},
        model=model,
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
    checkpoint.restore(prefix).expect_partial().assert_existing_objects_matched()
    for name, arrays in samples().items():
        assert [bits(v.numpy()) for v in checkpoint.dtypes[name]] == [bits(a) for a in arrays]
    assert checkpoint.model.w.numpy().tolist() == [0.5, 1.5]
    assert checkpoint.generator.state.numpy().tolist() == [1, 2, 3]
    assert int(checkpoint.save_counter) == 1


def test_a_version_1_index_is_read():
    assert tf.train.latest_checkpoint(HERE / "checkpoints") == str(HERE / "checkpoints/version_1")


def test_views_are_saved_as_they_look_in_an_ordinary_file():
    x = tf.reshape(tf.range(6), [2, 3])
    for _ in range(8):  # past a handful of shapes, NumPy's kernels give strided views
        x = tf.concat([x, x[:1]], 0)
        w = V(tf.transpose(x)[::-1])
        Checkpoint(w=w).write("c")
        saved = tf.train.load_variable("c", KEY)
        np.testing.assert_array_equal(saved, x.numpy().T[::-1])
    Path("ordinary").touch()
    assert os.stat("c.index").st_mode == os.stat("c" + DATA).st_mode == os.stat("ordinary").st_mode


def test_no_damage_to_any_byte_restores_a_wrong_value():
    def make(n):
        return Checkpoint(a=V([n, n]), s=V(str(n)), z=V(complex(n)))

    path = Path(make(1).write("c") + DATA)
    good = path.read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    checkpoint = make(0)
    for data in (*flipped, *(good[:i] for i in range(0, len(good), 7))):
        path.write_bytes(data)
        with raises(tf.errors.DataLossError, "c is damaged"):
            checkpoint.read("c")
    assert checkpoint.a.numpy().tolist() == [0, 0] and checkpoint.s.numpy() == b"0"


def test_no_damage_to_a_version_1_file_gives_a_wrong_value():
    def read():
        with tf.train.load_checkpoint("c") as reader:
            return {key: bits(reader.get_tensor(key)) for key in reader.entries}

    path = shutil.copy(stored.RELEASES[0] / "adam/ckpt-1.safetensors", Path("c.safetensors"))
    good, expected, refused = path.read_bytes(), read(), 0
    for i in range(0, len(good), 3):
        for data in (good[:i], good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :]):
            path.write_bytes(data)
            try:
                assert read() == expected
            except tf.errors.DataLossError:
                refused += 1
    assert refused > len(good) / 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("checkpoint", text) for text in ("", "model_checkpoint_path: 3", "weights")),
        *(("checkpoint.json", text) for text in ("", "[]", '{"version": 1, "managed": 3}')),
        ("checkpoint.json", json.dumps({"latest": "", "managed": {}, "expired": ["../x"]})),
    ],
)
def test_a_damaged_list_is_named(name, text):
    Path(name).write_text(text)
    for call in (tf.train.latest_checkpoint, lambda _: Checkpoint().save("c")):
        with raises(tf.errors.DataLossError, f"{name} is damaged"):
            call(".")


def both_formats(name, fields=""):
    """A directory of version 1 whose latest is ckpt-3, and one of TensorFlow's beside it."""
    shutil.copytree(stored.RELEASES[0] / "manager", "m")
    for suffix in (".index", DATA):
        shutil.copy(HERE.parent / f"interchange/files/run/ckpt-2{suffix}", f"m/{name}{suffix}")
    Path("m/checkpoint").write_text(
        f'model_checkpoint_path: "{name}" all_model_checkpoint_paths: "{name}" {fields}'
    )


def is_of_version_1(directory):
    return tf.train.load_checkpoint(directory).has_tensor("epoch/.ATTRIBUTES/VARIABLE_VALUE")


@pytest.mark.parametrize("name", ["ckpt-1", "ckpt-3"])
@pytest.mark.parametrize("time", [1e9, 9e9])
def test_of_two_formats_the_later_is_told_by_the_listed_times(name, time):
    both_formats(name, f"all_model_checkpoint_timestamps: {time}")
    assert is_of_version_1("m") is (time == 1e9)


@pytest.mark.parametrize("name", ["ckpt-1", "ckpt-3"])
def test_or_else_by_the_files_times_or_not_at_all(name):
    both_formats(name)
    os.utime("m/ckpt-3.safetensors", (1e9, 1e9))
    for lead in (-60, 60):
        os.utime(f"m/{name}.index", (1e9, 1e9 + lead))
        assert is_of_version_1("m") is (lead < 0)
    os.utime(f"m/{name}.index", (1e9, 1e9))
    with raises(tf.errors.FailedPreconditionError, "ckpt-3.safetensors", f"{name}.index"):
        tf.train.latest_checkpoint("m")


def test_a_manager_rotates_version_1_away_and_spares_tensorflows():
    both_formats("ckpt-2", "all_model_checkpoint_timestamps: 1e9")
    manager = tf.train.CheckpointManager(Checkpoint(), "m", 1)
    assert manager.save(3) == "m/ckpt-3" and not is_of_version_1("m")
    names = [f"ckpt-{n}{suffix}" for n in (2, 3) for suffix in (DATA, ".index")]
    assert sorted(os.listdir("m")) == ["checkpoint", *names]


@pytest.mark.parametrize(
    ("function", "call"), [*(("fsync", n) for n in (0, 2, 4)), *(("replace", n) for n in range(3))]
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


def test_other_files_under_a_checkpoints_name_are_not_replaced():
    for name in ("words.index", "model.safetensors"):
        Path(name).write_text("mine")
    with raises(tf.errors.AlreadyExistsError, "words.index", "another prefix"):
        Checkpoint().write("words")
    Checkpoint().read(Checkpoint().write("model")).assert_consumed()
    assert Path("words.index").read_text() == Path("model.safetensors").read_text() == "mine"


def test_a_link_is_read_and_replaced_but_never_written_through():
    Checkpoint(w=V(1)).write("blob")
    for suffix in (".index", DATA):
        os.symlink("blob" + suffix, "c" + suffix)
    (checkpoint := Checkpoint(w=V(0))).read("c")
    checkpoint.w.assign_add(1), checkpoint.write("c")
    assert [tf.train.load_variable(prefix, KEY) for prefix in ("blob", "c")] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("size", [2, 2**18])
def test_no_file_stays_open_and_what_waits_outlives_it(size, tmp_path):
    prefix = Checkpoint(a=V(1), late=[V(tf.range(size)), V("text")]).write("c")
    checkpoint, reader = Checkpoint(a=V(0)), tf.train.load_checkpoint(prefix)
    status = checkpoint.read(prefix)
    with raises(ValueError, "shape") as _kept_traceback:
        Checkpoint(a=V([0, 0])).read(prefix)
    held = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    assert str(tmp_path / "c.") not in "".join([*held, Path("/proc/self/maps").read_text()])
    Path("c" + DATA).write_bytes(b"")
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
    assert {path.stem for path in Path("m").glob("ckpt*")} == {"ckpt-3"}


def test_a_file_system_without_locks_still_saves(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert Checkpoint().save("m/c") == tf.train.latest_checkpoint("m")


@pytest.mark.skipif(sys.platform != "linux", reason="The writers fork.")
@pytest.mark.parametrize("writer", ["killed_at_each_line", "cut_off_within_the_file", "racing"])
def test_writers_in_other_processes(writer):
    done = subprocess.run(
        # With no bytecode, whose files the limit on sizes would cut off too.
        [sys.executable, "-B", "-m", "tfmini_tests.checkpoint_writers", writer],
        env={**os.environ, "PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
