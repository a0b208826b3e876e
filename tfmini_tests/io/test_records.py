"""Record files, text files and tf.io.gfile."""

import codecs
import gzip
import random
import struct
import subprocess
import sys
import tracemalloc
import zlib

import pytest

import tfmini as tf
from tfmini._io import lines, records
from tfmini._io.lines import read_lines
from tfmini._io.records import read_records
from tfmini_tests.support import raises

PACK = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
each_compression = pytest.mark.parametrize("compression", PACK)
RECORDS = [b"first", b"", b"a\0\0", random.Random(0).randbytes(150), b"last" * 20]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def write(path, items, compression=""):
    with tf.io.TFRecordWriter(path, compression) as writer:
        for item in items:
            writer.write(item)
    return path.read_bytes()


def salvage(path, content, compression="", reader=read_records):
    """What a file of `content` yields, and the message of the DataLossError after that, if any."""
    path.write_bytes(content)
    found = []
    try:
        for item in reader(path, compression):
            found.append(item)
    except tf.errors.DataLossError as error:
        return found, str(error)
    return found, None


def header(length):
    field = struct.pack("<Q", length)
    return field + struct.pack("<I", records.checksum([field]))


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_nothing_of_this_loads_with_tfmini():
    code = """import sys, tfmini
assert not {"tfmini._data", "google.protobuf", "google_crc32c", "PIL"} & set(sys.modules)
tfmini.io.parse_example, tfmini.image.decode_png
assert "PIL" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@each_compression
def test_records_come_back(path, compression):
    items = [*RECORDS, bytes(3 * 2**20), random.Random(1).randbytes(2**18)]
    write(path, items, compression)
    assert list(read_records(path, compression)) == items


@each_compression
def test_files_pass_to_and_from_tensorflow(path, compression):
    tensorflow = pytest.importorskip("tensorflow")
    items = [*RECORDS, random.Random(1).randbytes(2**20 + 1)]
    ours = write(path, items, compression)
    assert (
        list(tensorflow.data.TFRecordDataset(str(path), compression).as_numpy_iterator()) == items
    )
    with tensorflow.io.TFRecordWriter(str(path), compression) as writer:
        for item in items:
            writer.write(item)
    assert list(read_records(path, compression)) == items
    assert compression or path.read_bytes() == ours


@each_compression
def test_joined_files_read_as_one(path, compression):
    assert salvage(path, write(path, RECORDS, compression) * 2, compression) == (RECORDS * 2, None)


def test_every_cut_of_a_plain_file_names_the_file_the_record_and_the_offset(path):
    content, offset = write(path, RECORDS), 0
    for number, record in enumerate(RECORDS):
        assert salvage(path, content[:offset]) == (RECORDS[:number], None)
        for end in range(offset + 1, offset + len(record) + 16):
            found, message = salvage(path, content[:end])
            assert found == RECORDS[:number]
            assert f"{path}: record {number}, at offset {offset}," in message
        offset += len(record) + 16


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_every_cut_of_a_compressed_file_yields_what_it_holds(path, compression):
    content = write(path, RECORDS, compression)
    for end in range(1, len(content)):
        held = zlib.decompressobj(47).decompress(content[:end])
        found, message = salvage(path, content[:end], compression)
        assert found == salvage(path, held)[0]
        assert f"record {len(found)}," in message and "cut short" in message


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_bad_trailer_loses_no_record(path, compression):
    content = write(path, RECORDS, compression)
    found, message = salvage(path, content[:-1] + bytes([content[-1] ^ 1]), compression)
    assert found == RECORDS and "stream is damaged" in message


@pytest.mark.parametrize(
    ("written", "read", "cure"),
    [
        ("GZIP", "", 'compression_type="GZIP"'),
        ("ZLIB", "", 'compression_type="ZLIB"'),
        ("GZIP", "ZLIB", 'compression_type="GZIP"'),
        ("", "GZIP", "leave out compression_type"),
    ],
)
@pytest.mark.parametrize("reader", [read_records, read_lines])
def test_the_wrong_compression_names_the_right_one(path, written, read, cure, reader):
    found, message = salvage(path, write(path, RECORDS, written), read, reader)
    assert found == [] and cure in message


def test_a_plain_file_may_begin_as_a_compressed_one_does(path):
    items = [bytes(0x088B1F)]
    assert salvage(path, write(path, items)) == (items, None)
    assert salvage(path, b"x^2\n", reader=read_lines) == ([b"x^2"], None)


@each_compression
@pytest.mark.parametrize("length", [2**29, 2**42, 2**64 - 1])
def test_a_false_length_allocates_nothing(path, compression, length):
    content = PACK[compression](write(path, RECORDS[:1]) + header(length) + b"abc")
    found, message = salvage(path, content, compression)
    assert found == RECORDS[:1] and f"claims {length} bytes" in message
    assert peak_memory(lambda: salvage(path, content, compression)) < 2**20


def test_a_compressed_record_is_allocated_only_as_it_turns_up(path):
    content = zlib.compress(header(2**27) + random.Random(0).randbytes(2**18))
    assert "ends after" in salvage(path, content, "ZLIB")[1]
    assert peak_memory(lambda: salvage(path, content, "ZLIB")) < 2**22


@each_compression
def test_the_limits_on_records_and_lines(path, compression, monkeypatch):
    content = write(path, [b"a" * 2**22], compression)
    monkeypatch.setattr(records, "LONGEST_RECORD", 2**21)
    monkeypatch.setattr(lines, "LONGEST_LINE", 2**21)
    assert "limit" in salvage(path, content, compression)[1]
    assert "limit" in salvage(path, content, compression, read_lines)[1]
    with raises(tf.errors.InvalidArgumentError, "limit"):
        write(path, [bytes(2**22)])


def mutated(content, rng):
    """`content` with a few bytes flipped, overwritten, dropped or inserted."""
    data = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, count = rng.randrange(len(data) or 1), rng.randint(1, 4)
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        edits = [(1, flipped), (count, rng.randbytes(count)), (count, b"\xff" * count)]
        span, new = rng.choice([*edits, (count, b""), (0, rng.randbytes(count))])
        data[at : at + span] = new
    return bytes(data)


@each_compression
def test_a_mutated_file_never_yields_a_wrong_record_or_ends_quietly(path, compression):
    content, rng = write(path, RECORDS, compression), random.Random(compression)
    for _ in range(400):
        found, message = salvage(path, mutated(content, rng), compression)
        assert found == RECORDS[: len(found)]
        assert message or found == RECORDS


@each_compression
@pytest.mark.parametrize("reader", [read_records, read_lines])
def test_memory_does_not_grow_with_the_file(path, compression, reader):
    one, peaks = write(path, [bytes(4000) + b"\n"]), []
    for count in (300, 3000):
        path.write_bytes(PACK[compression](one * count))
        peaks.append(peak_memory(lambda: sum(1 for _ in reader(path, compression))))
    assert peaks[1] < 1.1 * peaks[0] < 2**21


@each_compression
def test_flush_shows_the_records_and_a_dropped_writer_ends_its_file(path, compression):
    writer = tf.io.TFRecordWriter(path, tf.io.TFRecordOptions(compression, compression_level=1))
    writer.write("né")
    writer.write(tf.constant(b"tensor"))
    writer.flush()
    assert next(read_records(path, compression)) == "né".encode()
    del writer
    assert list(read_records(path, compression)) == ["né".encode(), b"tensor"]


def test_misuse_of_the_writer_and_the_reader(path):
    with raises(tf.errors.InvalidArgumentError, "compression_type", "'gzip'", '"GZIP"'):
        tf.io.TFRecordWriter(path, "gzip")
    with raises(tf.errors.InvalidArgumentError, "zlib"):
        tf.io.TFRecordWriter(path, tf.io.TFRecordOptions("GZIP", compression_level=99))
    with raises(tf.errors.NotFoundError, str(path)):
        next(read_records(path))
    with raises(tf.errors.NotFoundError, str(path)):
        tf.io.TFRecordWriter(path / "inside")
    with raises(tf.errors.FailedPreconditionError, "directory"):
        next(read_records(path.parent))
    with raises(tf.errors.UnimplementedError, "gs://bucket/data", "local"):
        next(read_records("gs://bucket/data"))
    with tf.io.TFRecordWriter(path) as writer, raises(TypeError, "SerializeToString"):
        writer.write(tf.train.Example())
    writer.close()
    with raises(tf.errors.FailedPreconditionError, "closed"):
        writer.write(b"late")


@each_compression
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("last", [True, False])
def test_lines_read_alike_however_they_were_saved(path, compression, mark, end, last):
    clean = [b"a, b ", b"", b"\xff\0", b'"c"']
    content = PACK[compression](mark + end.join(clean) + end * last)
    assert salvage(path, content, compression, read_lines) == (clean, None)
    assert salvage(path, PACK[compression](mark), compression, read_lines) == ([], None)


def test_a_stray_carriage_return_is_no_last_line(path):
    assert salvage(path, b"a\n\rb\n\r", reader=read_lines) == ([b"a", b"b"], None)


@each_compression
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_its_mark(path, compression, encoding):
    content = PACK[compression]("\ufeffa\r\nb".encode(encoding))
    found, message = salvage(path, content, compression, read_lines)
    assert found == [] and "UTF-16" in message and "UTF-8" in message


def test_a_cut_compressed_text_yields_no_partial_line(path):
    content = gzip.compress(b"one\ntwo\nthree\n", compresslevel=0)[:-11]
    found, message = salvage(path, content, "GZIP", read_lines)
    assert found == [b"one", b"two"] and "line 3, at offset 8" in message


def test_whole_files_are_read_and_written_in_order_on_every_call(path):
    @tf.function
    def append(text):
        tf.io.write_file(path, tf.strings.join([tf.io.read_file(path), text]))
        return tf.io.read_file(path)

    with raises(tf.errors.NotFoundError, str(path)):
        append(tf.constant("a"))
    tf.io.write_file(path, b"\0")
    assert [append(tf.constant(text)).numpy() for text in "ab"] == [b"\0a", b"\0ab"]


def test_gfile_reads_writes_and_seeks(path):
    GFile = tf.io.gfile.GFile
    with GFile(path, "w") as file:
        file.write("\ufeffné\r\n")
        with raises(tf.errors.PermissionDeniedError, "'w'"):
            file.read()
    with GFile(path, "ab") as file:
        file.write(b"two")
    assert GFile(path).readlines() == ["né\n", "two"]
    assert GFile(path).read(2**60) == "né\r\ntwo"
    with GFile(path, "rb") as file:
        file.seek(-3, 2)
        assert (file.tell(), file.size(), file.read(2), file.readline()) == (8, 11, b"tw", b"o")
    with raises(tf.errors.NotFoundError, "absent"):
        GFile(path.parent / "absent").read()
    with raises(tf.errors.InvalidArgumentError, "mode"):
        GFile(path, "rt")


@pytest.mark.parametrize(("mode", "left"), [("w", b""), ("wb", b""), ("a", b"old"), ("r+", b"old")])
def test_a_gfile_that_is_closed_unused_has_its_mode_applied(path, mode, left):
    path.write_bytes(b"old")
    tf.io.gfile.GFile(path, mode)
    assert path.read_bytes() == b"old"
    with tf.io.gfile.GFile(path, mode) as file:
        pass
    assert path.read_bytes() == left and file.size() == len(left)


def test_a_gfile_that_appends_reads_from_the_start(path):
    path.write_bytes(b"old")
    with tf.io.gfile.GFile(path, "a+") as file:
        assert file.read(2) == "ol"
        file.write(tf.constant("er"))
    assert path.read_bytes() == b"older"


def test_gfile_loses_nothing_through_another_name(tmp_path):
    gfile, file, link = tf.io.gfile, tmp_path / "in/file", tmp_path / "link"
    tf.io.write_file(file, "text")
    link.symlink_to(file), (tmp_path / "folder").symlink_to(file.parent)
    for target in (file, link):
        gfile.copy(file, target, overwrite=True)
    gfile.rename(file, file, overwrite=True)
    with raises(tf.errors.FailedPreconditionError, "is a link to"):
        gfile.rename(link, file, overwrite=True)
    gfile.rmtree(f"{tmp_path}/folder/")
    assert file.read_text() == "text" and gfile.listdir(tmp_path) == ["in", "link"]


def test_gfile_folders_and_patterns(tmp_path):
    gfile = tf.io.gfile
    for name in ("b1", "a2", ".a3", "a*"):
        tf.io.write_file(tmp_path / "in" / name, name)

    def matches(*patterns):
        found = gfile.glob([tmp_path / "in" / pattern for pattern in patterns])
        return [name.rpartition("/")[2] for name in found]

    assert matches("*") == gfile.listdir(tmp_path / "in") == [".a3", "a*", "a2", "b1"]
    assert matches("[^a]?", r"a\*", "c*") == ["b1", "a*"]
    with raises(tf.errors.AlreadyExistsError, "overwrite=True"):
        gfile.copy(tmp_path / "in/b1", tmp_path / "in/a2")
    with raises(tf.errors.FailedPreconditionError, "b1"):
        gfile.makedirs(tmp_path / "in/b1")
    gfile.rename(tmp_path / "in/b1", tmp_path / "in/a2", overwrite=True)
    assert (tmp_path / "in/a2").read_text() == "b1"
    (tmp_path / "link").symlink_to(tmp_path / "in")
    gfile.rmtree(tmp_path / "link")
    assert gfile.isdir(tmp_path / "in") and not gfile.exists(tmp_path / "link")
    gfile.rmtree(tmp_path / "in")
    assert gfile.listdir(tmp_path) == []


def test_the_old_iterator_follows_a_file_that_grows(tmp_path):
    with tf.io.TFRecordWriter(tmp_path / "whole") as writer:
        writer.write(b"one"), writer.write(b"two")
    whole, path = (tmp_path / "whole").read_bytes(), tmp_path / "growing"
    path.write_bytes(whole[:-2])
    records = tf.compat.v1.io.tf_record_iterator(path)
    assert next(records) == b"one"
    with pytest.raises(tf.errors.DataLossError):
        next(records)
    path.write_bytes(whole)
    assert list(records) == [b"two"]
    path.write_bytes(whole * 2)
    assert list(records) == [b"one", b"two"]
