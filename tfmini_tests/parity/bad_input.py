"""Bad arguments and damaged files: an exception is due, never a crash or a quiet answer."""

import gzip
import struct
import tempfile
from pathlib import Path

from tfmini_tests.parity.answers import refuses, right


def _checksum(data):
    """The masked CRC-32C of the TFRecord format."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _header(length):
    field = struct.pack("<Q", length)
    return field + _checksum(field)


def _record(payload):
    return _header(len(payload)) + payload + _checksum(payload)


def _read(tf, content, compression=None):
    """The records of a file holding `content`, then "data loss" if reading ends so."""
    seen = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.tfrecord")
        path.write_bytes(content)
        try:
            for record in tf.data.TFRecordDataset(str(path), compression_type=compression):
                seen.append(record)
        except tf.errors.DataLossError:
            seen.append("data loss")
    return seen


# Values


def list_with_rows_of_different_lengths(tf):
    return tf.constant([[1], [2, 3]])


def list_holding_none(tf):
    return tf.constant([1, None])


def python_int_beyond_int64(tf):
    return tf.constant(2**64)


@refuses("ValueError")
def list_nested_ten_thousand_deep(tf):
    """TensorFlow aborts the process."""
    nested = 1
    for _ in range(10_000):
        nested = [nested]
    return tf.constant(nested)


@refuses("ValueError")
def list_that_contains_itself(tf):
    """TensorFlow hangs."""
    loop = []
    loop.append(loop)
    return tf.constant(loop)


# Shapes and axes


def reshape_with_two_unknown_dims(tf):
    return tf.reshape(tf.zeros([6]), [-1, -1])


def reshape_with_a_float_shape(tf):
    return tf.reshape(tf.zeros([6]), [2.0, 3.0])


def reshape_with_an_int64_dim_that_would_fit_if_wrapped_to_int32(tf):
    return tf.reshape(tf.zeros([6]), tf.constant([2**32 + 2, 3], tf.int64))


def reverse_with_the_same_axis_twice(tf):
    return tf.reverse([1, 2], [0, -1])


def zeros_whose_element_count_overflows(tf):
    """JAX 0.10.2 aborts the process if this shape reaches it."""
    return tf.zeros([2**40, 2**40])


def int32_shape_of_a_dim_beyond_int32(tf):
    return tf.shape(tf.zeros([0, 2**40]))


def tensor_shape_with_a_negative_dim(tf):
    return tf.TensorShape([-1])


# TFRecord files


def tfrecord_file_missing(tf):
    with tempfile.TemporaryDirectory() as folder:
        return list(tf.data.TFRecordDataset(str(Path(folder, "absent.tfrecord"))))


def tfrecord_file_empty(tf):
    return _read(tf, b""), _read(tf, b"", "GZIP")


def tfrecord_cut_inside_a_payload_yields_the_records_before_it(tf):
    return _read(tf, _record(b"first") + _record(b"second")[:-6])


def tfrecord_with_a_wrong_payload_checksum(tf):
    return _read(tf, _record(b"first") + _record(b"second").replace(b"second", b"secoNd"))


def tfrecord_gzip_needs_its_compression_type(tf):
    content = gzip.compress(_record(b"first"), mtime=0)
    return _read(tf, content, "GZIP"), _read(tf, content), _read(tf, content, "ZLIB")


@right(["data loss"])
def tfrecord_cut_inside_a_header(tf):
    """TensorFlow takes the cut for the end of the file and says nothing."""
    return _read(tf, _record(b"first")[:5])


@right(["data loss"])
def tfrecord_whose_length_claims_terabytes(tf):
    """TensorFlow tries to allocate that much and segfaults when it cannot."""
    return _read(tf, _header(2**42) + b"abc")
