"""Checkpoints that TensorFlow wrote: see interchange/write_files.py."""

import os
import shutil
import tracemalloc
from pathlib import Path

import cramjam
import numpy as np
import pytest

import tfmini as tf
from tfmini._checkpoint import bundle, table
from tfmini._io.messages import message
from tfmini_tests.checkpoint.test_checkpoint_files import bits, samples
from tfmini_tests.interchange import trips
from tfmini_tests.support import raises

FILES = Path(trips.__file__).with_name("files")
Checkpoint, V = tf.train.Checkpoint, tf.Variable


@pytest.fixture(autouse=True)
def _among_copies(tmp_path, monkeypatch):
    shutil.copytree(FILES / "checkpoints", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FILES / "run", tmp_path / "run")
    monkeypatch.chdir(tmp_path)


def test_every_dtype_comes_in_bit_for_bit_even_late():
    checkpoint = Checkpoint(dtypes={})
    status = checkpoint.read("dtypes")
    for name, arrays in samples().items():
        checkpoint.dtypes[name] = [
            V(np.full_like(a, b"" if a.dtype == object else 0)) for a in arrays
        ]
        assert [bits(v.numpy()) for v in checkpoint.dtypes[name]] == [bits(a) for a in arrays]
    status.assert_consumed()


def test_a_variable_is_put_together_from_its_shards():
    assert len(list(Path().glob("shards.data-*"))) > 2
    Checkpoint(w=(w := V(tf.zeros([70, 2], tf.int32)))).read("shards").assert_consumed()
    assert w.numpy().ravel().tolist() == list(range(140))


def test_a_checkpoint_without_objects_goes_by_names():
    assert tf.train.list_variables("by_name") == [("dense/kernel", [2]), ("step", [])]
    assert tf.train.load_checkpoint("by_name").get_variable_to_dtype_map()["step"] is tf.int32
    checkpoint = Checkpoint(anything=[V([0.0, 0.0], name="dense/kernel")])
    status = checkpoint.restore("by_name")
    checkpoint.later = V(0, name="step")
    assert status.assert_consumed() and checkpoint.later == 7 and checkpoint.anything[0][1] == 2


@pytest.mark.parametrize("name", ["by_name.index", "by_name.data-00000-of-00001"])
def test_no_damage_restores_a_wrong_value(name):
    good = Path(name).read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    for data in (*flipped, *(good[:i] for i in range(len(good)))):
        Path(name).write_bytes(data)
        checkpoint = Checkpoint(a=V([0.0, 0.0], name="dense/kernel"), b=V(0, name="step"))
        try:
            checkpoint.restore("by_name")
            expected = [1, 2, 7]  # the footer's padding, and a block that nothing reads
        except tf.errors.DataLossError:
            expected = [0, 0, 0]
        assert [*checkpoint.a.numpy(), checkpoint.b.numpy()] == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"size": 2**42, "shape": {"dim": [{"size": 2**40}]}},
        {"offset": -4},
        {"shard": 9},
        {"offset": 0},
    ],
)
def test_an_index_that_lies_is_refused(fields):
    rows = table.parse(Path("by_name.index").read_bytes())
    honest = {"dtype": 3, "size": 4, "offset": 8}
    rows[b"step"] = message("BundleEntry")(**honest | fields).SerializeToString()
    Path("by_name.index").write_bytes(table.serialize(rows))
    with pytest.raises(tf.errors.DataLossError, match="by_name"):
        tf.train.list_variables("by_name")


def with_snappy_blocks(path, compress):
    """Write an index again, as LevelDB does when it compresses."""
    plain, data = Path(path).read_bytes(), bytearray()

    def block(body):
        packed = bytes(compress(body))
        handle = table.varint(len(data)) + table.varint(len(packed))
        data.extend(packed + table._trailer(packed, b"\1"))
        return handle

    rows = table.serialize(table.parse(plain))
    first = block(rows[: table.varints(rows, len(rows) - 48, 1)[0][0] - 5])
    listing = block(bytes([0, 1, len(first), 255]) + first + bytes([0, 0, 0, 0, 1, 0, 0, 0]))
    Path(path).write_bytes(data + (listing * 2).ljust(40, b"\0") + plain[-8:])


def test_an_index_with_snappy_blocks_is_read():
    listed, size = tf.train.list_variables("dtypes"), os.path.getsize("dtypes.index")
    for name in ("dtypes.index", "by_name.index"):
        with_snappy_blocks(name, cramjam.snappy.compress_raw)
    assert os.path.getsize("dtypes.index") < size and tf.train.list_variables("dtypes") == listed
    assert tf.train.load_variable("by_name", "step") == 7


@pytest.mark.parametrize(("size", "words"), [(2**32 - 1, "claims more bytes"), (9, "malformed")])
def test_a_snappy_block_that_lies_is_refused(size, words):
    with_snappy_blocks("by_name.index", lambda _: table.varint(size) + b"\0a")
    with raises(tf.errors.DataLossError, words) as caught:
        tf.train.list_variables("by_name")
    assert "delet" not in str(caught.value)


def test_a_checkpoint_whose_files_are_links_is_read():
    os.mkdir("snapshot")
    for path in Path("run").iterdir():
        Path("snapshot", path.name).symlink_to(path.absolute())
    assert tf.train.list_variables("snapshot") == tf.train.list_variables("run")


def test_a_restore_holds_one_tensor_beyond_the_variables():
    bundle.write("big", [(f"v{i}", np.ones(2**18, np.float32)) for i in range(12)])
    tracemalloc.start()
    try:
        checkpoint = Checkpoint(
            few=[V(np.zeros(2**18, np.float32), name=f"v{i}") for i in range(8)]
        )
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        checkpoint.restore("big").expect_partial()
        assert tracemalloc.get_traced_memory()[1] - before < 1.5 * 2**20
    finally:
        tracemalloc.stop()
