"""A Jupyter notebook as the text of its cells, and the way back from that text to the notebook."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.encoding import shown

_MARKER = re.compile(r"^# %% (?:\[([0-9]{1,9})\] )?(code|markdown|raw|output)\n", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_OUTPUT_CHARS = 1000
_EMPTY = json.dumps({"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1) + "\n"


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


class Notebook:
    """A notebook, shown with each cell under a line such as `# %% [3] code` and `# %% [3] output`."""

    def __init__(self, file: Document) -> None:
        self._file = file
        self._json: Json = json.loads(file.text)
        self._cells: list[Json] = self._json["cells"]
        self._outputs = list(map(_output_of, self._cells))

    @classmethod
    def parse(cls, file: Document) -> "Notebook | None":
        """Return None for a file that is no notebook, or whose own text would be mistaken for our markers."""
        if is_notebook(file.name):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError, ToolError):
                notebook = cls(file)
                if notebook._cells_from(notebook.text(outputs=True)) == notebook._cells:
                    return notebook
        return None

    def text(self, *, outputs: bool) -> str:
        parts = []
        for number, (cell, output) in enumerate(zip(self._cells, self._outputs, strict=True), 1):
            parts.append(f"# %% [{number}] {cell['cell_type']}\n{''.join(cell['source'])}\n")
            if outputs and output:
                parts.append(f"# %% [{number}] output\n{output}\n")
        return "".join(parts)

    def encode(self, text: str) -> bytes:
        """Return the file with the cells that `text` has, laid out as it was."""
        old = self._file.text
        indent = re.match(r"\{\r?\n([ \t]*)", old)
        escapes_all = old.isascii() and "\\u" in old
        new = json.dumps(
            self._json | {"cells": self._cells_from(text)},
            indent=indent and indent[1],
            ensure_ascii=escapes_all,
        )
        return self._file.encode(new.replace("\n", self._file.usual_ending) + old[len(old.rstrip()) :])

    def _cells_from(self, text: str) -> list[Json]:
        before, *parts = _MARKER.split(text if text.endswith("\n") else text + "\n")
        if before.strip():
            raise ToolError("invalid_params", "In a notebook, text starts under a line such as `# %% code`.")
        unused = dict(enumerate(self._cells, 1))
        cells = []
        for number, kind, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            body = body.removesuffix("\n")
            if kind != "output":
                cells.append(_updated(unused.pop(int(number or 0), {}) or self._new_cell(), kind, body))
            elif body not in self._outputs:
                raise ToolError("invalid_params", "A cell's output can't be edited; run the cell again.")
        return cells

    def _new_cell(self) -> Json:
        cell: Json = {"cell_type": None, "metadata": {}, "source": []}
        return cell | {"id": secrets.token_hex(4)} if self._json.get("nbformat_minor", 0) >= 5 else cell


def from_cells(file: Document, content: str) -> bytes | None:
    """Return the notebook that a whole new text stands for, or None if that text is not cells."""
    if not is_notebook(file.name) or not _MARKER.match(content):
        return None
    return (Notebook.parse(file) or Notebook(Document(file.name, _EMPTY))).encode(content)


def _updated(cell: Json, kind: str, source: str) -> Json:
    if kind != cell["cell_type"]:
        dropped = ("attachments",) if kind == "code" else ("outputs", "execution_count")
        added: Json = {"outputs": [], "execution_count": None} if kind == "code" else {}
        kept = {key: value for key, value in cell.items() if key not in dropped}
        cell = dict(sorted((kept | added | {"cell_type": kind}).items()))
    if source == "".join(cell["source"]):
        return cell
    return cell | {"source": source if isinstance(cell["source"], str) else source.splitlines(keepends=True)}


def _output_of(cell: Json) -> str:
    text = "\n".join(part.rstrip("\n") for output in cell.get("outputs", ()) for part in _readable(output))
    text = shown(_COLOUR.sub("", text))
    if len(text) <= _OUTPUT_CHARS:
        return text
    half = _OUTPUT_CHARS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def _readable(output: Json) -> Iterator[str]:
    if "ename" in output:
        yield f"{output['ename']}: {output.get('evalue', '')}"
    if "text" in output:
        yield "".join(output["text"])
    for media_type, value in output.get("data", {}).items():
        yield "".join(value) if media_type == "text/plain" else f"[{media_type}]"
