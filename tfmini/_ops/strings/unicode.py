"""Strings to and from Unicode code points."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import INDEX, STRING, DTypeSet, int32, int64, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops import runs
from tfmini._ops.arguments import one_of
from tfmini._ops.array.reshape import reshape
from tfmini._ops.families import named
from tfmini._ops.ragged.tensor import (
    Ragged,
    RaggedOperand,
    as_ragged_or_tensor,
    rank_of,
    with_ragged_rank,
)
from tfmini._ops.strings.pieces import cut, cut_rule, splits_of

_SURROGATES = 0xD800, 0xE000  # no valid text holds one, so they can mark where bytes were invalid
_OUTPUTS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")


def _marked(error: Any) -> tuple[str, int]:
    return chr(_SURROGATES[0] + error.end - error.start), error.end


codecs.register_error("tfmini.mark", _marked)


def _is_surrogate(codes: Array) -> Array:
    return (codes >= _SURROGATES[0]) & (codes < _SURROGATES[1])


def _mended(bad: Array, splits: Array, columns: list[Array], errors: str, char: int) -> list[Array]:
    """`splits` and `columns`, of which the first holds the codes, after the policy for bad ones."""
    if errors == "replace":
        return [splits, np.where(bad, char, columns[0]), *columns[1:]]
    return [np.append(0, np.cumsum(~bad))[splits], *(each[~bad] for each in columns)]


def _decode_kernel(
    xp: Namespace, x: Array, *, encoding: str, errors: str, char: int, controls: bool, offsets: bool
) -> list[Array]:
    texts = [each.decode(encoding, "tfmini.mark") for each in x.tolist()]
    splits = splits_of(texts)
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
    columns, bad = [codes], _is_surrogate(codes) | (controls & (codes < 0x20))
    if errors == "strict" and bad.any():
        text = x[splits.searchsorted(bad.argmax(), "right") - 1]
        raise InvalidArgumentError(
            f"unicode_decode: {brief(text)} is not valid {encoding}. Check the encoding, or pass "
            "errors='replace'."
        )
    if offsets:
        present, mark = np.flatnonzero(np.bincount(codes)), len("".encode(encoding))
        widths = np.zeros(codes.max(initial=0) + 1, np.int64)
        widths[present] = [
            c - _SURROGATES[0] if _is_surrogate(c) else len(chr(c).encode(encoding)) - mark
            for c in present.tolist()
        ]
        starts = np.append(0, widths[codes].cumsum())
        columns.append(starts[:-1] - np.repeat(starts[splits[:-1]], np.diff(splits)))
    return _mended(bad, splits, columns, errors, char) if bad.any() else [splits, *columns]


def _encode_kernel(
    xp: Namespace, codes: Array, splits: Array, *, encoding: str, errors: str, char: int
) -> Array:
    if (bad := (codes < 0) | (codes > 0x10FFFF) | _is_surrogate(codes)).any():
        if errors == "strict":
            raise InvalidArgumentError(
                f"unicode_encode: {codes[bad][0]} is no code point. Pass errors='replace' to go on."
            )
        splits, codes = _mended(bad, splits, [codes], errors, char)
    text = codes.astype("<i4").tobytes().decode("utf-32-le")
    if len(splits) == len(codes) + 1 and np.diff(splits).all():  # a character for each string
        known = {each: each.encode(encoding) for each in set(text)}
        return np.fromiter(map(known.__getitem__, text), object, len(text))
    rows = [text[a:b].encode(encoding) for a, b in itertools.pairwise(splits.tolist())]
    return np.fromiter(rows, object, len(rows))


_DECODE = Op(
    "unicode_decode",
    {"input": STRING},
    lambda x, *, offsets, **_: cut_rule(x, int32, *[int64] * offsets),
    _decode_kernel,
    rows=rows.cutting,
)
_ENCODE = Op(
    "unicode_encode",
    {"input": DTypeSet(int32), "splits": INDEX},
    lambda x, splits, **_: Value(string, (rules.with_rank(splits.shape, 1, "splits")[0] - 1,)),
    _encode_kernel,
    runs_on="host",
)


def _policy(op: str, errors: Any, char: Any) -> dict[str, Any]:
    one_of(op, "errors", errors, ("strict", "replace", "ignore"))
    if not isinstance(char, int) or not 0 <= char <= 0x10FFFF or _is_surrogate(char):
        raise ArgumentError(f"{op}: `replacement_char` is {brief(char)}, which is no code point.")
    return {"errors": errors, "char": char}


def _decoder(op: str, encoding: Any, errors: Any, char: Any, controls: bool, offsets: bool) -> Any:
    try:
        b"".decode(encoding), "".encode(encoding)
    except (LookupError, TypeError):
        raise ArgumentError(
            f"{op}: `input_encoding` is {brief(encoding)}, and no encoding such as 'UTF-8'."
        ) from None
    how = {"encoding": encoding, "controls": bool(controls), **_policy(op, errors, char)}
    return lambda x: _DECODE(x, offsets=offsets, **how)


def _encoder(op: str, encoding: Any, errors: Any, char: Any) -> Any:
    if encoding not in _OUTPUTS:
        raise ArgumentError(f"{op}: the output encoding is {brief(encoding)}, not in {_OUTPUTS}.")
    how = _policy(op, errors, char)
    return lambda codes, splits: _ENCODE(codes, splits, encoding=encoding, **how)


def _decoding(op: str, summary: str, example: str, result: object) -> Callable[..., Any]:
    offsets = op.endswith("offsets")

    @dispatchable
    @named(op, summary, f"tf.strings.{op}{example}", result)
    def function(
        input: RaggedOperand,
        input_encoding: str,
        errors: str = "replace",
        replacement_char: int = 0xFFFD,
        replace_control_characters: bool = False,
        name: str | None = None,
    ) -> Ragged | tuple[Ragged, ...]:
        how = input_encoding, errors, replacement_char, replace_control_characters
        found = cut(op, input, _decoder(op, *how, offsets))
        return tuple(found) if offsets else found[0]

    return function


def _splitting(op: str, summary: str, example: str, result: object) -> Callable[..., Any]:
    offsets = op.endswith("offsets")

    @dispatchable
    @named(op, summary, f"tf.strings.{op}{example}", result)
    def function(
        input: RaggedOperand,
        input_encoding: str,
        errors: str = "replace",
        replacement_char: int = 0xFFFD,
        name: str | None = None,
    ) -> Ragged | tuple[Ragged, ...]:
        how = input_encoding, errors, replacement_char
        decode, encode = _decoder(op, *how, False, offsets), _encoder(op, *how)

        def into(x: Tensor) -> list[Tensor]:
            splits, codes, *starts = decode(x)
            return [splits, encode(codes, runs.counting(runs.length(codes) + 1)), *starts]

        found = cut(op, input, into)
        return tuple(found) if offsets else found[0]

    return function


_CODES, _CHARACTERS = "The code points of each string", "The characters of each string"
_OFFSETS, _EXAMPLE = ", and the byte at which each starts.", ('("été", "UTF-8")[1]', [0, 2, 3])
unicode_decode = _decoding("unicode_decode", f"{_CODES}.", '("né", "UTF-8")', [110, 233])
unicode_decode_with_offsets = _decoding("unicode_decode_with_offsets", _CODES + _OFFSETS, *_EXAMPLE)
unicode_split = _splitting(
    "unicode_split", f"{_CHARACTERS}, as strings.", '("hi", "UTF-8")', [b"h", b"i"]
)
unicode_split_with_offsets = _splitting(
    "unicode_split_with_offsets", _CHARACTERS + _OFFSETS, *_EXAMPLE
)


@dispatchable
def unicode_encode(
    input: RaggedOperand,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Ragged:
    """A string of the code points along the last axis.

    >>> tf.strings.unicode_encode([[104, 105]], "UTF-8").numpy().tolist()
    [b'hi']
    """
    op = "unicode_encode"
    encode = _encoder(op, output_encoding, errors, replacement_char)
    x = as_ragged_or_tensor(input, op, "input", int32)
    if not (rank := rank_of(x, op)):
        raise ShapeError(f"{op}: `input` is a scalar, but needs an axis of code points.")
    if isinstance(x, Tensor):
        rows = with_ragged_rank(x[None], rank, int64)
        return reshape(encode(rows.flat_values, rows.nested_row_splits[-1]), runs.sizes_of(x)[:-1])
    if x.values.shape.rank == 1:
        return encode(x.values, x.row_splits)
    return x.with_values(unicode_encode(x.values, output_encoding, errors, replacement_char))


@elementwise_dispatchable
def unicode_transcode(
    input: Operand,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Each string in another encoding.

    >>> tf.strings.unicode_transcode("né".encode("latin-1"), "latin-1", "UTF-8").numpy().decode()
    'né'
    """
    op, how = "unicode_transcode", (errors, replacement_char)
    x = as_tensor(input, hint=string, op=op, argument="input")
    decode = _decoder(op, input_encoding, *how, replace_control_characters, False)
    splits, codes = decode(reshape(x, [-1]))
    return reshape(_encoder(op, output_encoding, *how)(codes, splits), runs.sizes_of(x))
