r"""Spelling any file name in valid Unicode, which is all that a client can send.

A byte that is not UTF-8 is written `\xe9`. A backslash that would be mistaken for that is `\x5c`.
"""

import os
import re

_NEEDS_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:[89a-f][0-9a-f]|5c))")
_ESCAPE = re.compile(rb"\\x([89a-f][0-9a-f]|5c)")


def show_name(path: str) -> str:
    if path.isascii() and "\\" not in path:
        return path
    return _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", path)


def parse_name(text: str) -> str:
    if "\\x" not in text:
        return text
    try:
        return os.fsdecode(_ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), os.fsencode(text)))
    except UnicodeEncodeError:
        return text  # the gates refuse it
