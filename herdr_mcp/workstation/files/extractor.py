"""The process that turns a PDF, docx or xlsx file into text, so that a bad one can't harm the runtime.

It takes the format and its seconds as arguments and the file on standard input, and prints one JSON object.
"""

import io
import json
import logging
import os
import resource
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

MAX_MEMORY_BYTES = 1024 * 1024 * 1024
MAX_CHARS = 4_000_000
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_SPACES = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}noBreakHyphen": "-"}


def _pdf(file: io.BytesIO) -> Iterator[str]:
    from pypdf import PdfReader

    for number, page in enumerate(PdfReader(file).pages, 1):
        yield f"# Page {number}\n{page.extract_text().strip() or '[no text; it may be a scan]'}"


def _docx(file: io.BytesIO) -> Iterator[str]:
    import docx

    yield from _word_blocks(docx.Document(file).element.body)


def _word_blocks(element: Any) -> Iterator[str]:
    """Walk the XML, since python-docx's own text leaves out tracked insertions and content controls."""
    for child in element:
        if child.tag == f"{_WORD}p":
            runs = (part for run in child.iter(f"{_WORD}r") for part in run)
            text = "".join(
                part.text or "" if part.tag == f"{_WORD}t" else _WORD_SPACES.get(part.tag, "")
                for part in runs
            )
            level = (child.style or "").removeprefix("Heading")
            yield f"{'#' * int(level)} {text}" if level in set("123456") else text
        elif child.tag == f"{_WORD}tr":
            yield "\t".join(
                " ".join(_word_blocks(cell)) for cell in child.iterchildren(f"{_WORD}tc", f"{_WORD}sdt")
            )
        else:
            yield from _word_blocks(child)


def _xlsx(file: io.BytesIO) -> Iterator[str]:
    from openpyxl import load_workbook

    # A formula that no spreadsheet program has computed yet has no value, so it is shown as written.
    books = [
        load_workbook(io.BytesIO(file.getvalue()), read_only=True, data_only=only) for only in (True, False)
    ]
    for values, formulas in zip(books[0].worksheets, books[1].worksheets, strict=True):
        yield f"# Sheet {values.title}"
        for sheet in (values, formulas):
            sheet.reset_dimensions()  # some programs state them wrongly
        for number, rows in enumerate(zip(values.values, formulas.values, strict=True), 1):
            cells = (formula if value is None else value for value, formula in zip(*rows, strict=True))
            if line := "\t".join(map(_cell_text, cells)).rstrip("\t"):
                yield f"{number}\t{line}"


def _cell_text(value: object) -> str:
    text = "" if value is None else str(getattr(value, "text", value))  # an array formula has `text`
    if isinstance(value, datetime):
        text = text.removesuffix(" 00:00:00")
    return text.replace("\t", "\\t").replace("\n", "\\n")


def _limit_memory() -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))

    def watch() -> None:
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < MAX_MEMORY_BYTES:
            time.sleep(0.02)
        os._exit(1)

    if sys.platform == "darwin":  # which doesn't enforce that limit
        threading.Thread(target=watch, daemon=True).start()


def main(kind: str, seconds: int) -> dict[str, object]:
    """Return `text`, with `incomplete` if a limit cut it short, or else `error` or `missing`."""
    _limit_memory()
    resource.setrlimit(resource.RLIMIT_CPU, (2 * seconds, 2 * seconds))  # in case the runtime is gone
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.disable()
    deadline, text = time.monotonic() + seconds, io.StringIO()
    try:
        for part in {"pdf": _pdf, "docx": _docx, "xlsx": _xlsx}[kind](io.BytesIO(sys.stdin.buffer.read())):
            text.write(part[: MAX_CHARS - text.tell()] + "\n")
            if text.tell() > MAX_CHARS or time.monotonic() > deadline:
                return {"text": text.getvalue(), "incomplete": True}
    except ImportError:
        return {"missing": True}
    except MemoryError:
        return {"error": "it needs too much memory"}
    except Exception as error:  # each library has many of its own for a damaged file
        return {"error": f"{type(error).__name__}: {error}"[:200]}
    return {"text": text.getvalue()}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]))))
