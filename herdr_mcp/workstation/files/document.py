"""A text file in memory, and the way back to bytes that leaves all else about it as it was."""

import re
from dataclasses import dataclass

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.encoding import UTF8, Encoding, declared, detect_in, line_break, named
from herdr_mcp.workstation.files.reading import binary_file

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NAME_IT = "Name its encoding with `encoding`, in herdr_fs_read to check and then in herdr_fs_edit or _write."


@dataclass(frozen=True, slots=True)
class Document:
    """A file's decoded text, with its encoding and its line endings."""

    name: str  # for messages
    text: str  # with the file's own line endings
    encoding: Encoding = UTF8
    encoding_was_named: bool = False

    @classmethod
    def decode(cls, path: str, data: bytes, encoding_name: str | None = None) -> "Document":
        """Decode a file that is to be edited, refusing one that could not be written back as it is."""
        if (encoding := detect_in(data, encoding_name)) is None:
            raise binary_file(path, data, len(data))
        try:
            text = encoding.decode(data)
            if encoding.codec == "utf-8" or encoding.encode(text) == data:
                return cls(show_name(path), text, encoding, bool(encoding_name))
        except UnicodeError:
            pass
        message = f"{show_name(path)} is not wholly valid {encoding.codec}, so an edit could damage the rest."
        raise ToolError("encoding_mismatch", message, hint="Pass `encoding`, or replace all of the file.")

    @property
    def line_break(self) -> str:
        return line_break(self.text)

    @property
    def usual_ending(self) -> str:
        if "\r" not in self.text or self.line_break == "\r":
            return self.line_break
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    def lines(self, text: str) -> list[str]:
        """Split text into lines that keep their endings. A form feed or U+2028 ends nothing."""
        mark = self.line_break
        *whole, rest = text.split(mark)
        return [line + mark for line in whole] + ([rest] if rest else [])

    def encode(self, text: str) -> bytes:
        """Return the bytes of this file with a new text, or refuse if they could come out wrong."""
        encoding = self._declared_by(text) or self.encoding
        try:
            data = encoding.encode(text)
        except UnicodeEncodeError as error:
            char = error.object[error.start]
            message = f"{self.name} is in {encoding.codec}, which has no {char} (U+{ord(char):04X})."
            hint = (
                "Use an escape, or rewrite the file with herdr_fs_write. If that is wrong, pass `encoding`."
            )
            raise ToolError("encoding_mismatch", message, hint=hint) from None
        # Letters that the file has already are written as it spells them, whatever the guess.
        fresh = "".join(set(text) - set(self.text)) if encoding.rivals else ""
        if any(fresh.encode(rival, "replace") != encoding.encode(fresh) for rival in encoding.rivals):
            message = f"{self.name} may be in {encoding.codec}, but a wrong guess would corrupt the new text."
            raise ToolError("encoding_mismatch", message, hint=_NAME_IT, guess=encoding.codec)
        return data

    def rewrite(self, content: str) -> tuple[bytes, str | None]:
        """Encode a whole new text in this file's encoding and line endings, with a warning if it can't be."""
        if "\r" not in content:
            content = content.replace("\n", self.usual_ending)
        if self.encoding.bom:
            content = content.removeprefix("\ufeff")
        codec = self.encoding.codec
        is_binding = self.encoding_was_named or declared(_opening(content))
        if not is_binding and content.encode(codec, "ignore").decode(codec) != content:
            return content.encode(), f"The text does not fit {codec}, so the file is now UTF-8."
        return self.encode(content), None

    def _declared_by(self, text: str) -> Encoding | None:
        """Return the encoding that a new text declares, unless the file's bytes have already overruled it."""
        if self.encoding_was_named or self.encoding.bom or self.encoding.is_wide or text.isascii():
            return None
        stated = declared(_opening(text))
        return stated if self.text.isascii() or stated != declared(_opening(self.text)) else None


def to_overwrite(path: str, old: bytes, encoding_name: str | None) -> Document:
    """Return a file that is to be replaced whole, so it may be damaged or binary."""
    found = detect_in(old)
    text = found.decoder().decode(old[len(found.bom) :]) if found else ""
    if encoding_name:
        return Document(show_name(path), text, named(encoding_name, found.bom if found else b""), True)
    return Document(show_name(path), text, found or UTF8)


def ending_of(line: str) -> str:
    if line.endswith("\r\n"):
        return "\r\n"
    return line[-1] if line.endswith(("\n", "\r")) else ""


def require_unicode(text: str, argument: str) -> None:
    if not text.isascii() and _SURROGATE.search(text):
        raise ToolError(
            "invalid_params", f"{argument} holds half of a surrogate pair, which is no character."
        )


def _opening(text: str) -> bytes:
    return text[:1024].encode("ascii", "replace")
