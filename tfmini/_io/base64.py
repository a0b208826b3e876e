"""Base64, in the alphabet that is safe in URLs."""

from __future__ import annotations

import base64
import binascii

from tfmini._core import rules
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import STRING
from tfmini._core.errors import InvalidArgumentError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.strings.strings import each

_TO_STANDARD = bytes.maketrans(b"-_+/", b"+/!!")


def _encode(xp: Namespace, x: Array, *, pad: bool) -> Array:
    return each(lambda data: base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"="), x)


def _decoded(text: bytes) -> bytes:
    try:
        padded = text.translate(_TO_STANDARD) + b"=" * (-len(text) % 4)
        return binascii.a2b_base64(padded, strict_mode=True)
    except binascii.Error as error:
        raise InvalidArgumentError(
            f"decode_base64: {brief(text)} is not URL-safe base64 ({error}). It has - and _ where "
            "the usual kind has + and /, and no line breaks."
        ) from None


_ENCODE = Op("encode_base64", {"input": STRING}, rules.same_shape, _encode)
_DECODE = Op("decode_base64", {"input": STRING}, rules.same_shape, lambda xp, x: each(_decoded, x))


@elementwise_dispatchable
def encode_base64(input: Operand, pad: bool = False, name: str | None = None) -> Tensor:
    """Each string in URL-safe base64, with `pad` filled up by "=".

    >>> tf.io.encode_base64("hi?>").numpy()
    b'aGk_Pg'
    """
    return _ENCODE(input, pad=bool(pad))


@elementwise_dispatchable
def decode_base64(input: Operand, name: str | None = None) -> Tensor:
    """The bytes of each string in URL-safe base64, padded or not.

    >>> tf.io.decode_base64("aGk_Pg").numpy()
    b'hi?>'
    """
    return _DECODE(input)
