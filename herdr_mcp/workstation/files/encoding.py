"""How a file spells its text. Reading, searching and editing all ask here, so that they agree."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass

from herdr_mcp.contract.results import Json
from herdr_mcp.workstation.files.legacy import guess_legacy

HEAD_BYTES = 8192
_SAMPLE_BYTES = 65536
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_BINARY_SIGNATURES = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_UNDECODED = re.compile(r"[\ud800-\udfff]")

ReadAt = Callable[[int, int], bytes]  # size, offset


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: str
    bom: bytes = b""

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        """Each byte that can't be decoded stays in the text as a surrogate, and is written back as it was."""
        return "surrogatepass" if self.is_wide else "surrogateescape"

    def decoder(self) -> codecs.IncrementalDecoder:
        """For showing text; it never fails."""
        return codecs.getincrementaldecoder(self.codec)("replace" if self.is_wide else self.errors)

    def decode(self, data: bytes) -> str:
        return data[len(self.bom) :].decode(self.codec, self.errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, self.errors)

    def describe(self) -> Json:
        """Nothing for plain UTF-8."""
        facts: Json = {} if self.codec == "utf-8" else {"encoding": self.codec}
        return facts | ({"bom": True} if self.bom else {})


UTF8 = Encoding("utf-8")


def shown(text: str) -> str:
    """The same length, with U+FFFD for each byte that could not be decoded."""
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def line_break(start_of_text: str) -> str:
    """What lines are counted by: LF, unless the file starts out with bare CRs only."""
    start = start_of_text[: HEAD_BYTES // 4]
    return "\r" if "\n" not in start and "\r" in start[: HEAD_BYTES // 4 - 1] else "\n"


def from_head(head: bytes) -> Encoding | None:
    """None for a binary file. `UTF8` here means only that ASCII is spelt as ASCII."""
    head = head[:HEAD_BYTES]
    for bom, codec in _BOMS:
        if head.startswith(bom):
            return None if "\0" in head.decode(codec, "ignore") else Encoding(codec, bom)
    if b"\0" not in head:
        return None if head.startswith(_BINARY_SIGNATURES) and not head.isascii() else UTF8
    for codec in ("utf-16-le", "utf-16-be"):
        text = _decoded(head, codec, whole=len(head) < HEAD_BYTES)
        if text and not _CONTROL.search(text) and 2 * len(text.encode("ascii", "ignore")) > len(text) > 1:
            return Encoding(codec)
    text = _decoded(head.replace(b"\0", b""), "utf-8", whole=False)
    has_stray_nuls = text and not _CONTROL.search(text) and text.count("\n") >= 3 * head.count(b"\0")
    return UTF8 if has_stray_nuls else None


def detect(read_at: ReadAt, *, give_up: Callable[[], bool] = lambda: False) -> Encoding | None:
    """Without a BOM, the first stretch of the file that is not ASCII decides."""
    head = read_at(HEAD_BYTES, 0)
    if (found := from_head(head)) is not UTF8:
        return found
    offset = 0
    while (chunk := read_at(_SAMPLE_BYTES, offset)) and not give_up():
        try:
            chunk.decode("ascii")  # finds the first other byte far sooner than `re` does
        except UnicodeDecodeError as other:
            sample = read_at(_SAMPLE_BYTES, offset + chunk.rfind(b"\n", 0, other.start) + 1)
            return _from_sample(head, sample)
        offset += len(chunk)
    return UTF8


def detect_in(data: bytes) -> Encoding | None:
    return detect(lambda size, offset: data[offset : offset + size])


def _from_sample(head: bytes, sample: bytes) -> Encoding | None:
    whole = len(sample) < _SAMPLE_BYTES
    if _decoded(sample, "utf-8", whole=whole) is not None:
        return UTF8
    text = sample.decode("utf-8", "surrogateescape")
    undecoded = len(_UNDECODED.findall(text))
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * undecoded:
        return UTF8  # with a few damaged bytes
    if 20 * len(_CONTROL.findall(text)) > len(text):
        return None
    if not whole:
        sample = sample[: sample.rfind(b"\n") + 1] or sample
    return Encoding(guess_legacy(head, sample))


def _decoded(data: bytes, codec: str, *, whole: bool) -> str | None:
    try:
        return codecs.getincrementaldecoder(codec)().decode(data, whole)
    except UnicodeDecodeError:
        return None
