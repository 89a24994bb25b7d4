"""A Bloom filter of a file's text, by which most searches can rule the file out unread.

Each run of four bytes sets one bit. Case is ignored, and so is the kind and amount of white space.
"""

from herdr_mcp.workstation.search.pattern import Clues

RUN_BYTES = 4
_NOT_ASCII = b"\x80" * RUN_BYTES
_BITS_PER_RUN = 6

# For each of a pattern's clues, the runs that a file has if it has that clue.
Traces = list[set[int]]


def vocabulary_of(data: bytes) -> bytes:
    lines = b" ".join(set(data.split(b"\n")))  # no clue reaches from one into the next
    runs = _runs(lines if data.isascii() else lines + _NOT_ASCII)
    size = len(runs) * _BITS_PER_RUN // 8 + 1
    bits, modulus = bytearray(b"0" * (8 * size)), 8 * size - 1
    for run in runs:
        bits[run % modulus] = 49  # the digit 1
    return int(bits[::-1], 2).to_bytes(size, "little")


def traces_of(clues: Clues) -> Traces:
    return list(map(_runs, clues.words or [_NOT_ASCII]))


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
    folded = memoryview(b" ".join(text.lower().split()))
    for start in range(RUN_BYTES):
        rest = folded[start:]
        runs.update(rest[: len(rest) - len(rest) % RUN_BYTES].cast("I"))
    return runs
