"""TensorFlow 1's summaries."""

import typing as _typing

from tfmini._compat.v1.summaries import FileWriter, histogram, image, merge, merge_all, scalar, text

if _typing.TYPE_CHECKING:
    from tensorboard.compat.proto.summary_pb2 import Summary
