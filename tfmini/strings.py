"""Ops on strings."""

from tfmini._graph.printing import format
from tfmini._ops.strings.hashing import to_hash_bucket_fast, to_hash_bucket_strong
from tfmini._ops.strings.patterns import regex_full_match, regex_replace
from tfmini._ops.strings.pieces import bytes_split, ngrams, split, substr, unsorted_segment_join
from tfmini._ops.strings.strings import (
    as_string,
    join,
    length,
    lower,
    reduce_join,
    strip,
    to_number,
    upper,
)
from tfmini._ops.strings.unicode import (
    unicode_decode,
    unicode_decode_with_offsets,
    unicode_encode,
    unicode_split,
    unicode_split_with_offsets,
    unicode_transcode,
)
