"""A text file in memory, and the way back to bytes that leaves all else about it as it was."""

import re
from dataclasses import dataclass

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.encoding import UTF8, Encoding, detect_in, line_break
from herdr_mcp.workstation.files.reading import binary_file

_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Document:
    name: str  # for messages
    text: str  # with the file's own line endings
    encoding: Encoding

    @classmethod
    def decode(cls, path: str, data: bytes) -> "Document":
        if (encoding := detect_in(data)) is None:
            raise binary_file(path, data, len(data))
        try:
            text = encoding.decode(data)
            if encoding.codec == "utf-8" or encoding.encode(text) == data:
                return cls(show_name(path), text, encoding)
        except UnicodeError:
            pass
        message = f"{show_name(path)} is not wholly valid {encoding.codec}, so an edit could damage the rest."
        raise ToolError("encoding_mismatch", message, hint="herdr_fs_write can replace all of it.")

    @property
    def line_break(self) -> str:
        return line_break(self.text)

    @property
    def usual_ending(self) -> str:
        if "\r" not in self.text or self.line_break == "\r":
            return self.line_break
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    def lines(self, text: str) -> list[str]:
        """Each with its ending. Unlike `str.splitlines`, a form feed or U+2028 ends nothing."""
        mark = self.line_break
        *whole, rest = text.split(mark)
        return [line + mark for line in whole] + ([rest] if rest else [])

    def encode(self, text: str) -> bytes:
        try:
            return self.encoding.encode(text)
        except UnicodeEncodeError as error:
            char = error.object[error.start]
            message = f"{self.name} is in {self.encoding.codec}, which has no {char} (U+{ord(char):04X})."
            hint = "Use another character or an escape, or rewrite the file with herdr_fs_write."
            raise ToolError("encoding_mismatch", message, hint=hint) from None


def ending_of(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else line[-1] if line.endswith(("\n", "\r")) else ""


def require_unicode(text: str, argument: str) -> None:
    if not text.isascii() and _SURROGATE.search(text):
        raise ToolError(
            "invalid_params", f"{argument} holds half of a surrogate pair, which is no character."
        )


def in_kind(path: str, old: bytes | None, content: str) -> tuple[bytes, str | None]:
    """A whole new text in the old file's encoding and line endings, and a warning if it can't be."""
    encoding = old and detect_in(old)
    if not old or not encoding:
        return content.encode(), None
    former = Document(show_name(path), encoding.decoder().decode(old[len(encoding.bom) :]), encoding)
    if "\r" not in content:
        content = content.replace("\n", former.usual_ending)
    try:
        return encoding.encode(content.removeprefix("\ufeff") if encoding.bom else content), None
    except UnicodeEncodeError:
        return UTF8.encode(content), f"The text does not fit {encoding.codec}, so the file is now UTF-8."
