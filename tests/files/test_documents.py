"""Notebooks as cells, and PDF, docx and xlsx files as text."""

import hashlib
import json
import os
import zipfile
import zlib
from datetime import date

import pytest

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.pages import Span
from herdr_mcp.workstation.files.views import DocumentReader
from tests.commands.helpers import children_with
from tests.support.trees import envelope, fill

PLOT = {"output_type": "display_data", "data": {"image/png": "iVBOR" * 9000}, "metadata": {}}
PRINTED = {"output_type": "stream", "name": "stdout", "text": ["\x1b[1mhello\x1b[0m\n"]}
TITLE = {"cell_type": "markdown", "id": "a", "metadata": {}, "source": ["# Größe"]}
CODE = {"cell_type": "code", "execution_count": 1, "id": "b", "metadata": {}, "outputs": [PRINTED, PLOT]}
CODE["source"] = ["x = 1\n", 'print("hello")']
CELLS = (
    '# %% [1] markdown\n# Größe\n# %% [2] code\nx = 1\nprint("hello")\n# %% [2] output\nhello\n[image/png]\n'
)


def saved(*cells):
    """As Jupyter writes a notebook."""
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


@pytest.fixture
def notebook(folder):
    return fill(folder, {"n.ipynb": saved(TITLE, CODE)}) / "n.ipynb"


def edit(mcp, path, old, new, **more):
    return mcp.call("herdr_fs_edit", path=str(path), old_string=old, new_string=new, **more)


def test_a_notebook_reads_as_cells_or_as_it_is(mcp, notebook):
    page = mcp.ok("herdr_fs_read", path=str(notebook))
    assert (page["content"], page["sha256"]) == (CELLS, hashlib.sha256(notebook.read_bytes()).hexdigest())
    assert mcp.ok("herdr_fs_read", path=str(notebook), raw=True, end_line=2)["content"] == '{\n "cells": [\n'
    for text in ('{"cells": [', '{"cells": [1]}', saved(TITLE | {"source": ["# %% code\n", "x"]})):
        notebook.write_text(text)
        assert mcp.ok("herdr_fs_read", path=str(notebook))["content"] == text


def test_an_edit_a_patch_and_a_write_change_the_cell_and_nothing_else(mcp, notebook):
    new = CELLS.replace('"hello")', '"bye")\ny = "\\n"')
    patch = envelope("*** Update File: n.ipynb", '-print("hello")', '+print("bye")', '+y = "\\n"')
    for tool, arguments in [
        ("herdr_fs_edit", {"path": str(notebook), "old_string": 'hello")', "new_string": 'bye")\ny = "\\n"'}),
        ("herdr_fs_patch", {"root": str(notebook.parent), "patch": patch}),
        ("herdr_fs_write", {"path": str(notebook), "content": new, "overwrite": True}),
    ]:
        notebook.write_text(saved(TITLE, CODE))
        mcp.ok(tool, **arguments)
        assert notebook.read_text() == saved(
            TITLE, CODE | {"source": ["x = 1\n", 'print("bye")\n', 'y = "\\n"']}
        )


def test_cells_are_added_and_removed_by_their_markers(mcp, notebook):
    assert edit(mcp, notebook, "# %% [1] markdown\n# Größe\n", "# %% code\nimport os\n")["ok"]
    new, kept = json.loads(notebook.read_text())["cells"]
    assert new.pop("id") and kept == CODE
    assert new == {
        "cell_type": "code",
        "execution_count": None,
        "metadata": {},
        "outputs": [],
        "source": ["import os"],
    }
    assert edit(mcp, notebook, "# %% [1] code\n", "")["code"] == "invalid_params"


def test_a_notebooks_json_can_still_be_edited_but_its_output_is_not_a_cell(mcp, notebook):
    assert edit(mcp, notebook, '"execution_count": 1', '"execution_count": 2')["ok"]
    assert edit(mcp, notebook, "x = 1", 'x = \\"a\\"', raw=True)["ok"]
    expected = saved(TITLE, CODE | {"execution_count": 2, "source": ['x = "a"\n', 'print("hello")']})
    assert notebook.read_text() == expected
    patch = envelope("*** Update File: n.ipynb", " hello", "+more")
    assert mcp.call("herdr_fs_patch", root=str(notebook.parent), patch=patch)["code"] == "invalid_params"
    assert notebook.read_text() == expected


def write_pdf(path, *pages):
    from pypdf import PdfWriter
    from pypdf.generic import DictionaryObject, NameObject, StreamObject

    def entries(**values):
        named = {key: NameObject(value) if isinstance(value, str) else value for key, value in values.items()}
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in named.items()})

    writer = PdfWriter()
    for drawing in pages:
        page, stream = writer.add_blank_page(200, 200), StreamObject()
        stream.set_data(zlib.compress(drawing))
        stream.update(entries(Filter="/FlateDecode"))
        font = entries(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
        page.update(entries(Resources=entries(Font=entries(F=font)), Contents=writer._add_object(stream)))
    writer.write(path)
    return str(path)


def test_a_pdf_reads_page_by_page(mcp, folder):
    path = write_pdf(folder / "a.pdf", b"BT /F 9 Tf (Total: 42) Tj ET", b"")
    assert mcp.ok("herdr_fs_read", path=path)["content"].splitlines() == [
        *("# Page 1", "Total: 42", "# Page 2", "[no text; it may be a scan]")
    ]
    assert mcp.ok("herdr_fs_read", path=path, start_line=2, end_line=2)["content"] == "Total: 42\n"
    assert mcp.call("herdr_fs_read", path=path, raw=True)["code"] == "binary_file"
    assert edit(mcp, path, "42", "43")["code"] == "binary_file"


def test_a_docx_reads_in_order_with_its_tables_and_tracked_insertions(mcp, folder):
    import docx
    from docx.oxml import OxmlElement

    document = docx.Document()
    document.add_heading("Größe", 2)
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, "ab", strict=True):
        cell.text = text
    paragraph, insertion = document.add_paragraph("kept\t"), OxmlElement("w:ins")
    insertion.append(paragraph.add_run("inserted")._r)
    paragraph._p.append(insertion)
    document.save(folder / "a.docx")
    assert (
        mcp.ok("herdr_fs_read", path=str(folder / "a.docx"))["content"] == "## Größe\na\tb\nkept\tinserted\n"
    )


def test_an_xlsx_reads_as_numbered_rows(mcp, folder):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["name", None, "two\nlines"], [], [0, date(2024, 2, 1), "=A3+B3"]):
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(folder / "a.xlsx")
    assert mcp.ok("herdr_fs_read", path=str(folder / "a.xlsx"))["content"].splitlines() == [
        *("# Sheet Sheet", "1\tname\t\ttwo\\nlines", "3\t0\t2024-02-01\t=A3+B3", "# Sheet Empty")
    ]


def test_a_damaged_document_is_refused_and_a_text_file_with_such_a_name_is_read(mcp, folder):
    fill(folder, {"a.pdf": b"%PDF-1.4\n\xff\0", "a.xlsx": b"PK\3\4\0\0\1", "b.pdf": "only text\n"})
    for name in ("a.pdf", "a.xlsx"):
        refused = mcp.call("herdr_fs_read", path=str(folder / name))
        assert (refused["code"], "can't be read as" in refused["message"]) == ("binary_file", True)
    assert mcp.ok("herdr_fs_read", path=str(folder / "b.pdf"))["content"] == "only text\n"


def test_a_document_that_unpacks_past_the_memory_limit_is_refused(mcp, folder):
    with (
        zipfile.ZipFile(folder / "a.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("[Content_Types].xml", "w") as part,
    ):
        part.write(b"<Types>")
        for _ in range(60):
            part.write(b"<a/>" * 250_000)
    refused = mcp.call("herdr_fs_read", path=str(folder / "a.docx"))
    assert refused["code"] == "timeout" or "memory" in refused["message"] or "XMLSyntax" in refused["message"]
    assert mcp.ok("herdr_fs_list", path=str(folder))["entries"]


async def test_a_document_that_takes_too_long_is_stopped(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", b"BT /F 9 Tf (x) Tj ET " * 500_000)
    with pytest.raises(ToolError, match="took too long"):
        await DocumentReader().read(path, "pdf", Span(1, None, 0, 100), seconds=0.5)
    assert not children_with("pdf", os.getpid())


async def test_without_the_extra_the_refusal_names_it(tmp_path, monkeypatch):
    path = write_pdf(tmp_path / "a.pdf", b"")
    monkeypatch.setenv("PYTHONPATH", str(fill(tmp_path, {"pypdf.py": "raise ModuleNotFoundError"})))
    with pytest.raises(ToolError, match="the extra `documents`"):
        await DocumentReader().read(path, "pdf", Span(1, None, 0, 100), seconds=30)
