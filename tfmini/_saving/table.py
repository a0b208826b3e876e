"""The sorted table in which TensorFlow indexes a checkpoint. Its layout is LevelDB's.

Blocks of entries are followed by a block that lists them, and a footer that points to that one.
What is malformed raises ValueError or IndexError.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from google_crc32c import value as crc32c

_MAGIC, _FOOTER = bytes.fromhex("57fb808b247547db"), 48
_MOST_EXPANSION = 64  # of keys, which share their beginnings. TensorFlow's restart every 16.


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def varint(number: int) -> bytes:
    groups = [number >> shift & 127 | 128 for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*groups[:-1], groups[-1] & 127])


def varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    """Some numbers, and where they end."""
    numbers = []
    for _ in range(count):
        number = shift = 0
        while (byte := data[at]) > 127 and shift < 63:
            number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
        numbers.append(number | byte << shift)
        at += 1
    return numbers, at


def _entries(data: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    block, trailer = data[offset : offset + size], data[offset + size : offset + size + 5]
    if trailer != _trailer(block):
        raise ValueError("a block of its index fails its checksum")
    end = size - 4 - 4 * int.from_bytes(block[-4:], "little")
    key, at, budget = b"", 0, size * _MOST_EXPANSION
    while at < end:
        (shared, own, length), at = varints(block, at, 3)
        if shared > len(key) or at + own + length > end or (budget := budget - shared) < 0:
            raise ValueError("an entry of its index is malformed")
        key, at = key[:shared] + block[at : at + own], at + own + length
        yield key, block[at - length : at]


def _trailer(block: bytes) -> bytes:
    return b"\0" + masked(crc32c(block + b"\0")).to_bytes(4, "little")  # 0: not compressed


def parse(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER or not data.endswith(_MAGIC):
        raise ValueError("its index does not end as one does")
    table, reached = dict[bytes, bytes](), 0
    for _, handle in _entries(data, *varints(data, len(data) - _FOOTER, 4)[0][2:]):
        offset, size = varints(handle, 0, 2)[0]
        if offset < reached:
            raise ValueError("the blocks of its index overlap")
        table.update(_entries(data, offset, size))
        reached = offset + size
    return table


def serialize(table: Mapping[bytes, bytes]) -> bytes:
    data = bytearray()

    def block(entries: list[tuple[bytes, bytes]]) -> bytes:
        body, restarts = bytearray(), []
        for key, value in entries:
            restarts.append(len(body))
            body += b"\0" + varint(len(key)) + varint(len(value)) + key + value
        body += b"".join(n.to_bytes(4, "little") for n in (*(restarts or [0]), len(restarts) or 1))
        handle = varint(len(data)) + varint(len(body))
        data.extend(body + _trailer(bytes(body)))
        return handle

    first = block(sorted(table.items()))
    handles = block([]) + block([(max(table), first)])
    return bytes(data) + handles.ljust(_FOOTER - len(_MAGIC), b"\0") + _MAGIC
