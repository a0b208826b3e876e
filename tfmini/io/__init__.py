"""Files, records, Examples, CSV and encoded images."""

import typing as _typing

from tfmini._io.base64 import decode_base64, encode_base64
from tfmini._io.columns import decode_csv
from tfmini._io.examples import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
    parse_example,
    parse_single_example,
)
from tfmini._io.files import matching_files, read_file, write_file
from tfmini._io.image_files import (
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    encode_png,
)
from tfmini._io.jpeg import decode_and_crop_jpeg, encode_jpeg, extract_jpeg_shape, is_jpeg
from tfmini._io.ragged_features import RaggedFeature
from tfmini._io.raw import decode_raw, parse_tensor, serialize_tensor
from tfmini._io.records import TFRecordOptions, TFRecordWriter
from tfmini._io.sequence_examples import parse_sequence_example, parse_single_sequence_example

if _typing.TYPE_CHECKING:
    from tfmini._io.serialized import (
        decode_compressed,
        deserialize_many_sparse,
        serialize_many_sparse,
        serialize_sparse,
    )
    from tfmini._tensorboard.graphs import write_graph
    from tfmini.io import gfile
