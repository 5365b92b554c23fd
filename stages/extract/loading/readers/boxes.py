"""The boxes that AVIF, JPEG 2000 and JPEG XL files are made of, for facts that their decoders withhold."""

import struct
from collections.abc import Iterator


def find_boxes(data: bytes | memoryview, *path: bytes) -> Iterator[memoryview]:
    """The content of each box of the last kind in `path`, inside boxes of the kinds before it."""
    data, position = memoryview(data), 0
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        start = position + 8
        if size == 1:  # the true size follows, in 64 bits
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        position = max(start, position + size) if size else len(data)
        if kind == path[0]:
            content = data[start + 4 * (kind == b"meta") : position]  # a meta box starts with its version
            yield from find_boxes(content, *path[1:]) if path[1:] else [content]
