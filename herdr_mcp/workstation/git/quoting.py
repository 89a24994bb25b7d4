"""Git's way of writing a name that holds a quote, a backslash or a control character."""

import re

_LETTERS = dict(zip(b'\a\b\t\n\v\f\r"\\', b'abtnvfr"\\', strict=True))
_BYTES = {letter: byte for byte, letter in _LETTERS.items()}
_SPECIAL = re.compile(rb'[\x00-\x1f\x7f"\\]')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)", re.S)


def quote(name: bytes) -> bytes:
    def escape(found: re.Match[bytes]) -> bytes:
        byte = found[0][0]
        return b"\\%c" % _LETTERS[byte] if byte in _LETTERS else b"\\%03o" % byte

    escaped = _SPECIAL.sub(escape, name)
    return name if escaped == name else b'"' + escaped + b'"'


def unquote(written: bytes) -> bytes:
    def unescape(found: re.Match[bytes]) -> bytes:
        code = found[1]
        return bytes([int(code, 8) if len(code) == 3 else _BYTES.get(code[0], code[0])])

    return _ESCAPE.sub(unescape, written[1:-1]) if written.startswith(b'"') else written
