"""The sorted table in which TensorFlow indexes a checkpoint. Its layout is LevelDB's.

Blocks of entries are followed by a block that lists them, and a footer that points to that one.
What is malformed raises ValueError or IndexError.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfmini._io.records import checksum

_MAGIC, _FOOTER = bytes.fromhex("57fb808b247547db"), 48
_MOST_EXPANSION = 64  # of keys, which share their beginnings. TensorFlow's restart every 16.
_PLAIN, _SNAPPY = b"\0", b"\1"
_SNAPPY_EXPANSION = 22  # its densest code copies 64 bytes for 3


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


def _block(data: bytes, offset: int, size: int) -> bytes:
    block, trailer = data[offset : offset + size], data[offset + size : offset + size + 5]
    kind = trailer[:1]
    if trailer != _trailer(block, kind):
        raise ValueError("a block of its index fails its checksum")
    if kind == _PLAIN:
        return block
    if kind != _SNAPPY:
        raise ValueError(f"a block of its index has the unknown compression {kind[0]}")
    import cramjam

    if varints(block, 0, 1)[0][0] > size * _SNAPPY_EXPANSION:
        raise ValueError("a block of its index claims more bytes than it could hold")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise ValueError(f"a block of its index is malformed: {error}") from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    key, at, budget = b"", 0, len(block) * _MOST_EXPANSION
    while at < end:
        (shared, own, length), at = varints(block, at, 3)
        if shared > len(key) or at + own + length > end or (budget := budget - shared) < 0:
            raise ValueError("an entry of its index is malformed")
        key, at = key[:shared] + block[at : at + own], at + own + length
        yield key, block[at - length : at]


def _trailer(block: bytes, kind: bytes) -> bytes:
    return kind + checksum([block, kind]).to_bytes(4, "little")


def parse(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER or not data.endswith(_MAGIC):
        raise ValueError("its index does not end as one does")
    table, reached = dict[bytes, bytes](), 0
    for _, handle in _entries(_block(data, *varints(data, len(data) - _FOOTER, 4)[0][2:])):
        offset, size = varints(handle, 0, 2)[0]
        if offset < reached:
            raise ValueError("the blocks of its index overlap")
        table.update(_entries(_block(data, offset, size)))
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
        data.extend(body + _trailer(bytes(body), _PLAIN))
        return handle

    first = block(sorted(table.items()))
    handles = block([]) + block([(max(table), first)])
    return bytes(data) + handles.ljust(_FOOTER - len(_MAGIC), b"\0") + _MAGIC
