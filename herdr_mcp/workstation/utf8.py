"""Cutting bytes that are probably UTF-8 without splitting a character."""


def _continues(byte: int) -> bool:
    return byte & 0xC0 == 0x80


def _character_length(first_byte: int) -> int:
    if 0xF0 <= first_byte <= 0xF4:
        return 4
    if 0xE0 <= first_byte <= 0xEF:
        return 3
    return 2 if 0xC2 <= first_byte <= 0xDF else 1


def whole_length(data: bytes) -> int:
    """Return the length of `data` without a last character that is only partly there."""
    for back in range(1, min(3, len(data)) + 1):
        byte = data[-back]
        if not _continues(byte):
            return len(data) - back if _character_length(byte) > back else len(data)
    return len(data)


def next_start(data: bytes, position: int = 0) -> int:
    """Find the first place from `position` on where a character can begin."""
    limit = min(position + 3, len(data))
    while position < limit and _continues(data[position]):
        position += 1
    return position


def cut(data: bytes, limit: int) -> bytes:
    """Take at most `limit` bytes, but always a character, so that paging advances. Pass 3 bytes to spare."""
    if len(data) <= limit:
        return data
    return data[: whole_length(data[:limit]) or next_start(data, 1)]
