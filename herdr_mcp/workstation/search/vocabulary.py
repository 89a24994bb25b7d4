"""A Bloom filter of a file's words, by which most searches can rule the file out unread.

Each run of four bytes in a word, counting the space on either side, sets one bit. Case is ignored.
"""

import string

from herdr_mcp.workstation.search.pattern import Clues

_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_FOLD = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256)).lower()
_NOT_ASCII = b"\x80" * 4
_BITS_PER_RUN = 6

# For each of a pattern's clues, the runs that a file has if it has that clue.
Traces = list[set[int]]


def vocabulary_of(data: bytes) -> bytes:
    words = b" ".join(set(data.translate(_FOLD).split()))
    runs = _runs(b" %s %s" % (words, b"" if data.isascii() else _NOT_ASCII))
    size = len(runs) * _BITS_PER_RUN // 8 + 1
    bits, modulus = bytearray(b"0" * (8 * size)), 8 * size - 1
    for run in runs:
        bits[run % modulus] = 49  # the digit 1
    return int(bits[::-1], 2).to_bytes(size, "little")


def traces_of(clues: Clues) -> Traces:
    # Words are stored in no order, so no run may reach from one into the next.
    pieces = (word.translate(_FOLD).replace(b" ", b" \0 ").split(b"\0") for word in clues.words)
    return [set().union(*map(_runs, each)) for each in pieces] or [_runs(_NOT_ASCII)]


def could_hold(vocabulary: bytes, traces: Traces) -> bool:
    modulus = 8 * len(vocabulary) - 1
    for runs in traces:  # loops, since this is asked of every file and `any` with `all` costs double
        for run in runs:
            bit = run % modulus
            if not vocabulary[bit >> 3] >> (bit & 7) & 1:
                break
        else:
            return True
    return False


def _runs(text: bytes) -> set[int]:
    runs: set[int] = set()
    for start in range(4):
        rest = memoryview(text)[start:]
        runs.update(rest[: len(rest) & ~3].cast("I"))
    return runs
