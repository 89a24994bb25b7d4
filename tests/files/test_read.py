import base64
import hashlib
import os
import socket
import stat
import struct
import threading

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.contract.budget import RESULT_BYTES, json_size
from herdr_mcp.workstation.files.pages import CHUNK_BYTES, Span
from herdr_mcp.workstation.files.reading import Reader
from tests.support.trees import fill, fresh

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def pages(mcp, path, **more):
    position = {"start_line": 1}
    while position["start_line"]:
        page = mcp.ok("herdr_fs_read", path=str(path), **position, **more)
        yield page
        position = {"start_line": page["next_start_line"], "line_offset": page.get("next_line_offset", 0)}


def test_a_read_gives_200_lines_and_says_how_to_go_on(mcp, folder):
    text = "".join(f"{n}\n" for n in range(1, 251))
    first, second = pages(mcp, fill(folder, {"a": text}) / "a")
    assert first["lines"] == {"start": 1, "end": 200, "total": 250}
    assert (first["truncated"], first["next_start_line"]) == (True, 201)
    assert first["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    assert (second["lines"]["end"], second["truncated"]) == (250, False)
    asked = mcp.ok("herdr_fs_read", path=str(folder / "a"), start_line=3, end_line=4)
    assert (asked["content"], asked["truncated"], asked["next_start_line"]) == ("3\n4\n", False, 5)
    past = mcp.ok("herdr_fs_read", path=str(folder / "a"), start_line=10**30)
    assert (past["content"], past["next_start_line"], past["lines"]["total"]) == ("", None, 250)


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("utf-8", ""),
        ("utf-8", "no final newline"),
        ("utf-8", "one\r\ntwo\r\n"),
        ("utf-8", "one\rtwo\r"),
        ("utf-8", "a log\nwith a stray \0\nin it\n"),
        ("utf-8-sig", "naïve\n"),
        ("utf-16", "naïve 😀\r\nnext\r\n"),
        ("utf-16-be", "no mark here\n"),
        ("utf-32", "naïve\n"),
        ("cp1252", "café\n"),
        ("cp1252", "Größe: 5 € – “gut”\n"),
        ("cp1252", "plain\n" * 30_000 + "São João\n"),
        ("cp1252", "Müller;Núñez;Søren;João;Françoise\n"),
        ("cp1250", "Zażółć gęślą jaźń\n"),
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy\n"),
        ("cp1251", "# Привет, мир! Это обычный файл с настройками.\nport = 80\n"),
        ("koi8-r", "# Привет, мир! Это обычный файл с настройками.\nport = 80\n"),
        ("cp1253", "Καλημέρα κόσμε, αυτό είναι ένα απλό αρχείο κειμένου.\n"),
        ("cp932", "// これは設定ファイルです。日本語のコメントがあります。\nint x;\n"),
        ("euc-jp", "// これは設定ファイルです。日本語のコメントがあります。\nint x;\n"),
        ("gbk", "// 这是一个配置文件，我们在这里设置服务器的地址。\nint x;\n"),
        ("big5", "// 這是一個設定檔案，我們在這裡設定伺服器的位址。\nint x;\n"),
        ("euc-kr", "// 이것은 설정 파일입니다. 서버의 주소를 여기에 적습니다.\nint x;\n"),
        ("iso8859-15", "# coding: iso-8859-15\nprice = '5 €'\n"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_file_reads_as_the_text_it_is(mcp, folder, codec, text):
    path = fill(folder, {"f": text.encode(codec)}) / "f"
    read = list(pages(mcp, path, end_line=10**6, max_bytes=262144))
    assert "".join(page["content"] for page in read) == text
    assert read[0]["lines"]["total"] == len(text.splitlines())


@settings(max_examples=40)
@given(
    st.text("ab\n\n\ré😀\u2028\f", max_size=30),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.integers(1, 24),
)
def test_paged_reads_add_up_to_the_file(served, text, codec, max_bytes):
    read = list(pages(served.mcp, fresh(served.root, {"f": text.encode(codec)}) / "f", max_bytes=max_bytes))
    assert "".join(page["content"] for page in read) == text
    assert all(len(page["content"].encode()) <= max(max_bytes, 4) for page in read)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_pages_of_a_large_file_with_an_enormous_line_add_up(mcp, folder, codec):
    text = "short é\r\n" * 40_000 + "x😀é" * 200_000 + "\n" + "tail\n" * 10
    read = list(pages(mcp, fill(folder, {"f": text.encode(codec)}) / "f", end_line=10**6, max_bytes=200_001))
    assert "".join(page["content"] for page in read) == text
    assert {page["lines"]["total"] for page in read} == {40_011}


async def test_a_file_too_large_to_count_in_time_is_still_read_and_the_count_goes_on(folder):
    lines = 8 * CHUNK_BYTES // 8
    path = str(fill(folder, {"f": "".join(f"{n:07}\n" for n in range(1, lines + 1))}) / "f")
    reader = Reader()
    first = await reader.read(path, Span(1, 1, 0, 100), seconds=0)
    assert (first["content"], first["lines"]["total"], first["sha256"]) == ("0000001\n", None, None)
    with pytest.raises(Exception, match="not reached in time"):
        await reader.read(path, Span(lines, None, 0, 100), seconds=0)
    last = await reader.read(path, Span(lines, None, 0, 100), seconds=60)
    assert (last["content"], last["lines"]["total"]) == (f"{lines:07}\n", lines)


def test_reading_a_gigabyte_raises_memory_by_under_30_mib(served, folder):
    with (folder / "huge").open("wb") as file:
        file.write(b"a line\n" * 2000)
        file.seek(2**30)
        file.write(b"\nthe end\n")
    runtime, peak, done = psutil.Process(served.process.pid), [0], threading.Event()
    served.mcp.ok("herdr_fs_list", path=str(folder))
    before = runtime.memory_info().rss

    def watch():
        while not done.wait(0.01):
            peak[0] = max(peak[0], runtime.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        while not (page := served.mcp.call("herdr_fs_read", path=str(folder / "huge"), start_line=2002))[
            "ok"
        ]:
            assert page["code"] == "timeout"
    finally:
        done.set()
    assert page["content"] == "the end\n"
    assert peak[0] > 0 and peak[0] - before < 30 * 1024 * 1024


def test_a_damaged_byte_is_flagged_and_spoils_nothing_around_it(mcp, folder):
    page = mcp.ok("herdr_fs_read", path=str(fill(folder, {"a": "é ü ".encode() + b"\xff\n"}) / "a"))
    assert (page["content"], page["undecodable_bytes"]) == ("é ü \ufffd\n", True)


def test_a_batch_answers_each_read_by_itself(mcp, folder):
    fill(folder, {"a": "1\n2\n3\n", ".env": "KEY=1\n"})
    reads = [{"path": str(folder / "a"), "start_line": 2, "end_line": 2}]
    reads += [{"path": str(folder / name)} for name in ("missing", ".env", "a")]
    results = mcp.ok("herdr_fs_read", reads=reads)["reads"]
    expected = ["2\n", "not_found", "secret_path_denied", "1\n2\n3\n"]
    assert [result.get("content") or result["code"] for result in results] == expected
    assert mcp.call("herdr_fs_read")["code"] == "invalid_params"
    assert mcp.call("herdr_fs_read", path="a", reads=reads)["code"] == "invalid_params"


def test_a_batch_is_bounded_as_a_whole(mcp, folder):
    reads = [{"path": str(fill(folder, {"a": "x" * 300_000}) / "a"), "max_bytes": 262144}] * 32
    results = mcp.ok("herdr_fs_read", reads=reads)["reads"]
    assert sum(len(result["content"]) for result in results) < 1_200_000
    assert all(result["next_line_offset"] == len(result["content"]) > 0 for result in results)


def test_with_no_limit_given_a_result_fits_the_client_and_pages_still_add_up(mcp, folder):
    text = '"\\\t\x1b' * 9000
    fill(folder, {"long": text, "short": "whole\n"})
    read = list(pages(mcp, folder / "long"))
    assert "".join(page["content"] for page in read) == text
    batch = mcp.ok(
        "herdr_fs_read", reads=[{"path": str(folder / name)} for name in ["long"] * 31 + ["short"]]
    )
    assert all(json_size(result) <= RESULT_BYTES for result in [*read, batch])
    assert batch["reads"][-1]["content"] == "whole\n"
    assert all(one["next_line_offset"] == len(one["content"]) > 100 for one in batch["reads"][:-1])


def test_an_image_too_large_for_clients_is_refused(mcp, folder):
    fill(
        folder,
        {
            name: PNG[:16] + struct.pack(">II", 10, side) + PNG[24:]
            for name, side in [("a", 8000), ("b", 8001)]
        },
    )
    assert mcp.call("herdr_fs_image", path=str(folder / "a"))["ok"]
    refused = mcp.call("herdr_fs_image", path=str(folder / "b"))
    assert (refused["code"], refused["height"]) == ("file_too_large", 8001)


def test_what_is_not_text_gets_a_bounded_answer(mcp, folder):
    fill(folder, {"logo": PNG, "blob": b"\x7fELF\2\1\1" + bytes(100)})
    os.mkfifo(folder / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
    kinds = ["fifo", "socket"]
    if os.getuid() == 0:
        os.mknod(folder / "device", stat.S_IFCHR | 0o600, os.stat("/dev/zero").st_rdev)
        kinds.append("device")
    for kind in kinds:
        for tool in ("herdr_fs_read", "herdr_fs_image"):
            result = mcp.call(tool, path=str(folder / kind))
            assert (result["code"], result["type"]) == ("not_a_regular_file", kind)
    assert mcp.call("herdr_fs_read", path=str(folder))["code"] == "is_a_directory"
    assert "herdr_fs_image" in mcp.call("herdr_fs_read", path=str(folder / "logo"))["hint"]
    blob = mcp.call("herdr_fs_read", path=str(folder / "blob"))
    assert (blob["code"], blob["size"], blob["first_bytes"][:11]) == ("binary_file", 107, "7f 45 4c 46")


def test_an_image_is_known_by_its_bytes_and_follows_the_json(mcp, folder):
    fill(folder, {"shot.jpg": PNG, "fake.png": "text"})
    block = mcp.result("herdr_fs_image", {"path": str(folder / "shot.jpg")}).content[1]
    assert (block.type, block.mime_type, base64.b64decode(block.data)) == ("image", "image/png", PNG)
    assert mcp.call("herdr_fs_image", path=str(folder / "fake.png"))["code"] == "unsupported_image"
    assert mcp.call("herdr_fs_image", path=str(folder / "shot.jpg"), max_bytes=20)["code"] == "file_too_large"


@pytest.mark.parametrize(
    "name",
    [
        b"-rf",
        b" two  spaces ",
        b"line\nbreak",
        b"*?[a]:\"'$`",
        "é😀".encode(),
        b"caf\xe9",
        rb"caf\xe9",
        b"n" * 255,
    ],
    ids=lambda name: ascii(name[:12]),
)
def test_any_name_works_as_a_listing_spells_it(served, folder, name):
    mcp = served.mcp
    try:
        path = fill(folder, {os.fsdecode(name): "old\n"}) / os.fsdecode(name)
    except OSError:
        pytest.skip("this file system does not allow the name")
    served.home.git(folder, "init", "-q")
    (entry,) = mcp.ok("herdr_fs_list", path=str(folder))["entries"]
    spelt = f"{folder}/{entry['name']}"
    assert spelt.encode()
    assert mcp.ok("herdr_fs_grep", root=str(folder), pattern="old")["matches"][0]["file"] == entry["name"]
    assert mcp.call("herdr_fs_edit", path=spelt, old_string="old", new_string="new")["files"] == [spelt]
    sha256 = mcp.ok("herdr_fs_read", path=spelt)["sha256"]
    edit = mcp.ok("herdr_fs_edit", path=spelt, old_string="old", new_string="new", expected_sha256=sha256)
    assert path.read_text() == "new\n"
    assert mcp.method("herdr_mcp.change.undo", change_id=edit["change_id"])["restored"] == [spelt]
    assert path.read_text() == "old\n"
