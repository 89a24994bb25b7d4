"""Which encoding a file's text is in. Reading, searching and editing all ask here, so that they agree."""

import codecs
import re
from collections.abc import Callable
from typing import NamedTuple

from herdr_mcp.contract.results import Json, ToolError

HEAD_BYTES = 8192
_SAMPLE_BYTES = 65536
_UNICODE = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
_BOMS = {codec: "\ufeff".encode(codec) for codec in _UNICODE}
# The first mix ASCII bytes into their words. The others can't spell one without three high bytes in a row.
_MIXED = "cp1252 cp1250 cp1254 cp1257 iso8859_2 cp850 mac_roman cp932 big5"
_UNMIXED = "gb18030 cp949 euc_jp cp1251 koi8_r cp866 cp1253 cp1255 cp1256 cp874"
# chardet names rare extensions of these, whose further letters the usual readers get wrong.
_EXTENDS = {"euc_jis_2004": "euc_jp", "big5hkscs": "cp950"}
_BINARY_SIGNATURES = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_UNDECODED = re.compile(r"[\ud800-\udfff]")
_MORE_THAN_ACCENTS = re.compile(
    rb"[\x80-\xbf]|[\xc0-\xff]{3}|[a-z][\xc0-\xde]|(?<![A-Za-z])[\xc0-\xff]{2}(?![A-Za-z])"
)
_DECLARATION = re.compile(
    rb"""(?ix) (?: \A (?:.*\n)? [ \t]* (?:\#|//|/\*|--|;|%) .*? coding[:=]  # Python, Ruby, Emacs, Vim
    | \A \s* (?=<) (?s:.*?) <[?%m][^<>]*? (?:encoding|charset) \s*=  # XML, HTML, JSP
    | \A @charset | \n"Content-Type:.*charset= ) [ \t]* ["']? ([\w.-]+)"""  # CSS, gettext
)

ReadAt = Callable[[int, int], bytes]  # size, offset


class Encoding(NamedTuple):  # no dataclass: that import would delay a first search
    """A file's codec and byte order mark, with the other codecs that it could be in."""

    codec: str
    bom: bytes = b""
    rivals: tuple[str, ...] = ()  # the codecs that a guess could not rule out

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        """Name the error handler that keeps an undecodable byte as a surrogate, and writes it back."""
        return "surrogatepass" if self.is_wide else "surrogateescape"

    def decoder(self) -> codecs.IncrementalDecoder:
        """Return a decoder for showing text; it never fails."""
        escapable = not self.is_wide and not self.codec.startswith(("iso2022", "hz", "utf-7", "cp424"))
        return codecs.getincrementaldecoder(self.codec)(self.errors if escapable else "replace")

    def reads(self, sample: bytes) -> bool:
        """Say whether each byte decodes, apart from a last character that is cut short."""
        return not _UNDECODED.search(self.decoder().decode(sample))

    def decode(self, data: bytes) -> str:
        return data[len(self.bom) :].decode(self.codec, self.errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, self.errors)

    def describe(self) -> Json:
        """Return the fields that a read adds, which are none for plain UTF-8."""
        name = self.codec != "utf-8" and self.codec
        facts = {"encoding": name, "bom": bool(self.bom), "encoding_guessed": bool(self.rivals)}
        return {field: value for field, value in facts.items() if value}


UTF8 = Encoding("utf-8")


def shown(text: str) -> str:
    """Put U+FFFD for each byte that could not be decoded. The length stays the same."""
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def line_break(start_of_text: str) -> str:
    """Return what lines are counted by: LF, unless the file starts out with bare CRs only."""
    start = start_of_text[: HEAD_BYTES // 4]
    return "\r" if "\n" not in start and "\r" in start[: HEAD_BYTES // 4 - 1] else "\n"


def named(name: str, head: bytes) -> Encoding:
    """Return the encoding that a caller named, with the BOM of the file that starts with `head`."""
    if (codec := _text_codec(name)) is None:
        raise ToolError("invalid_params", f"{name} is no known encoding. Examples: utf-8, cp1252, gbk.")
    family = codec.removesuffix("-sig")
    for exact, bom in _BOMS.items():
        if exact.startswith(family) and head.startswith(bom):
            return Encoding(exact, bom)
    if codec not in ("utf-8-sig", "utf-16", "utf-32"):
        return Encoding(codec)
    exact = "utf-8" if family == "utf-8" else f"{codec}-le"
    return Encoding(exact, b"" if head else _BOMS[exact])


def declared(head: bytes) -> Encoding | None:
    """Return the encoding that a text names in its opening lines, if it spells ASCII as ASCII."""
    found = _DECLARATION.search(head, 0, 1024)
    codec = found and _text_codec(found[1].decode())
    return Encoding(codec) if codec and "<+~".encode(codec) == b"<+~" else None


def from_head(head: bytes) -> Encoding | None:
    """Judge a file by its first bytes. None is a binary file; `UTF8` means only that ASCII is ASCII."""
    head = head[:HEAD_BYTES]
    for codec, bom in _BOMS.items():
        if head.startswith(bom):
            return None if "\0" in head.decode(codec, "ignore") else Encoding(codec, bom)
    if b"\0" not in head:
        return None if head.startswith(_BINARY_SIGNATURES) and not head.isascii() else UTF8
    # Not left to chardet, or each binary file would cost the runtime its 35 MB of models.
    for codec in ("utf-16-le", "utf-16-be"):
        text = head.decode(codec, "replace")
        if not _CONTROL.search(text) and 2 * len(text.encode("ascii", "ignore")) > len(text) > 1:
            return Encoding(codec)
    text = head.replace(b"\0", b"").decode("latin-1")
    return UTF8 if not _CONTROL.search(text) and text.count("\n") >= 3 * head.count(b"\0") else None


def detect(read_at: ReadAt, *, give_up: Callable[[], bool] = lambda: False) -> Encoding | None:
    """Find a file's encoding, or None if it is binary. Without a BOM, the first non-ASCII stretch decides."""
    head = read_at(HEAD_BYTES, 0)
    if (found := from_head(head)) is not UTF8:
        return found
    if head.isascii() and b"\x1b$B" in head:
        return Encoding("iso2022_jp")
    offset = 0
    while (chunk := read_at(_SAMPLE_BYTES, offset)) and not give_up():
        try:
            chunk.decode("ascii")  # finds the first other byte far sooner than `re` does
        except UnicodeDecodeError as other:
            return _from_sample(head, read_at(_SAMPLE_BYTES, offset + chunk.rfind(b"\n", 0, other.start) + 1))
        offset += len(chunk)
    return UTF8


def detect_in(data: bytes, name: str | None = None) -> Encoding | None:
    return named(name, data) if name else detect(lambda size, offset: data[offset : offset + size])


def _from_sample(head: bytes, sample: bytes) -> Encoding | None:
    text = UTF8.decoder().decode(sample, len(sample) < _SAMPLE_BYTES)
    others, undecoded = len(text) - len(text.encode("ascii", "ignore")), len(_UNDECODED.findall(text))
    if others >= 2 * undecoded:  # UTF-8, perhaps damaged; but a few Chinese words can pass for that
        return UTF8 if others >= 5 * undecoded else Encoding("utf-8", rivals=("gb18030",))
    if 20 * len(_CONTROL.findall(text)) > len(text):
        return None
    lines = b"\n".join(line for line in sample.split(b"\n") if not line.isascii())
    stated = declared(head)
    if stated and stated.reads(lines):
        return stated
    return _guess(re.sub(rb"\x1b\[[\d;?]*[A-Za-z]|[\0-\x08\x0e-\x1f]", b"", lines))  # colours look binary


def _guess(lines: bytes) -> Encoding:
    import chardet  # slow to import, and rarely needed

    has_runs = re.search(rb"[\x80-\xff]{3}", lines)
    tried = f"{_MIXED} {_UNMIXED}" if has_runs else _MIXED
    guesses = chardet.detect_all(
        lines, ignore_threshold=True, include_encodings=tried.split(), compat_names=False
    )
    scores = {guess["encoding"] or "cp1252": guess["confidence"] for guess in guesses}
    only_accents = not _MORE_THAN_ACCENTS.search(lines)
    if "cp1252" in scores:  # by far the most common, so it wins where a few accents say little
        scores["cp1252"] += 0.012 if only_accents else min(2 * scores["cp1252"] + 0.002, 0.012)
    best = max(scores, key=scores.__getitem__)
    if best == "cp1252" and only_accents:
        return Encoding(best)
    is_a_word_or_two = has_runs and sum(byte > 127 for byte in lines) < 12  # those can score high by chance
    close = 0.7 * scores[best] - (0.1 if is_a_word_or_two else 0.02)
    rivals = tuple(codec for codec in scores if codec != best and scores[codec] >= close)
    if best in _EXTENDS and Encoding(_EXTENDS[best]).reads(lines):
        best = _EXTENDS[best]
    return Encoding(best, rivals=rivals)


def _text_codec(name: str) -> str | None:
    try:
        "a".encode(name)  # refuses what is no text encoding, such as base64
    except (LookupError, ValueError):
        return None
    codec = codecs.lookup(name).name
    return None if "escape" in codec or codec in ("idna", "punycode") else codec
