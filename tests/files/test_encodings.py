"""Legacy encodings: a file is read and changed rightly, or the change is refused."""

import codecs

import pytest

from tests.support.trees import fill

XML = '<?xml version="1.0" encoding="ISO-8859-1"?>\n'


def edit(mcp, path, new, **more):
    return mcp.call("herdr_fs_edit", path=str(path), old_string="TODO", new_string=new, **more)


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        *(("cp1252", word) for word in ("voilà", "# très bien", "año = 1", "naïve", "£5", "½ cup", "© 2020")),
        *(("cp1250", word) for word in ("# błąd", "děkuji", "čeština")),
        *(
            ("gbk", "// 配置"),
            ("big5", "// 設定檔"),
            ("cp932", "// テスト"),
            ("iso2022_jp", "// これは設定です"),
        ),
        *(("cp1251", "# Привет"), ("cp1255", "שלום עולם"), ("cp1254", "Türkçe için ışık ğ")),
        *((codec, "\x1b[31mошибка чтения файла\x1b[0m") for codec in ("utf-8", "cp1251")),
        ("cp850", "# Sie müssen eine Metadatendatei als Eingabe angeben."),
        ("mac-roman", "# Les paquets suivants doivent être mis à jour après le téléchargement."),
        ("ascii", "\x1b[1mbold\x1b(B\x1b[m +AGE- ~{x~}"),
    ],
)
def test_a_short_file_reads_as_the_text_it_is(mcp, folder, codec, text):
    path = fill(folder, {"f": f"{text}\n".encode(codec)}) / "f"
    assert mcp.ok("herdr_fs_read", path=str(path))["content"] == f"{text}\n"


@pytest.mark.parametrize(
    ("codec", "opening", "new"),
    [
        ("latin-1", XML, "Größe"),
        ("koi8-r", "#!/usr/bin/env python\n# -*- coding: koi8-r -*-\n", "да"),
        ("cp1250", '<!doctype html>\n<html>\n<head>\n<meta charset="windows-1250">\n', "błąd"),
        ("utf-8", 'open(name, encoding="latin-1")\n', "Größe"),
        ("utf-8", "page = '<meta charset=\"windows-1252\">'\n", "Größe"),
        ("utf-8", '<?xml version="1.0" encoding="UTF-16"?>\n', "Größe"),
        ("utf-8", XML + "<!-- déjà UTF-8 -->\n", "Größe"),
        ("cp1252", "# café\n", "Größe à 5 €"),
        ("gbk", "// 这是一个配置文件，我们在这里设置服务器的地址。\n", "完成"),
        ("gbk", "// 删除数据目录内容失败\n", "文件夹"),
        ("cp1253", "# Ακυρώθηκε μέσω του\n", "χρήστη"),
        ("euc_jp", "// これは設定ファイルです。サーバーの住所を書いてください。\n", "café"),
        ("euc_jis_2004", "// これは設定ファイルです。サーバーの住所①を書いてください。\n", "②"),
        ("cp950", "// 這是一個設定檔，我們在這裡設定伺服器的位址。\n", "5 €"),
        ("gbk", "// 配置\n", "done"),
        ("gbk", "// 配置\n", "配置"),
    ],
)
def test_new_text_is_written_in_the_encoding_that_the_file_has_or_declares(mcp, folder, codec, opening, new):
    path = fill(folder, {"f": f"{opening}TODO\n".encode(codec)}) / "f"
    assert edit(mcp, path, new)["ok"]
    assert path.read_bytes() == f"{opening}{new}\n".encode(codec)


@pytest.mark.parametrize(
    ("codec", "word", "new"),
    [
        *(
            ("gbk", "配置", "完成任务"),
            ("gbk", "中", "“文”"),
            ("big5", "組件", "完成"),
            ("euc-kr", "설정", "완료"),
        ),
        *(("cp874", "สวัสดีชาวโลก", "ดีมาก"), ("cp1251", "да", "«нет»"), ("iso8859-2", "żółć", "ąś")),
        *(("cp850", "café", "über"), ("mac-roman", "café", "über"), ("cp437", "Größe", "ä")),
    ],
)
def test_a_guess_that_could_corrupt_is_refused_until_the_encoding_is_named(mcp, folder, codec, word, new):
    before = f"# {word}\nTODO\n".encode(codec)
    path = fill(folder, {"f": before}) / "f"
    refused = edit(mcp, path, new)
    assert (refused["code"], "`encoding`" in refused["hint"]) == ("encoding_mismatch", True)
    assert path.read_bytes() == before
    assert mcp.ok("herdr_fs_read", path=str(path))["encoding_guessed"]
    assert mcp.ok("herdr_fs_read", path=str(path), encoding=codec)["content"] == f"# {word}\nTODO\n"
    assert edit(mcp, path, new, encoding=codec)["ok"]
    assert path.read_bytes() == f"# {word}\n{new}\n".encode(codec)


@pytest.mark.parametrize(
    ("before", "content", "encoding", "after"),
    [
        (None, "ü\n", "cp850", b"\x81\n"),
        (None, "ü\n", "UTF-16", codecs.BOM_UTF16_LE + "ü\n".encode("utf-16-le")),
        (None, "ü\n", "utf-8-sig", "\ufeffü\n".encode()),
        (None, XML + "ü", None, XML.encode() + b"\xfc"),
        ("\ufeffa\r\n".encode("utf-16-be"), "ü\n", "utf-16", "\ufeffü\r\n".encode("utf-16-be")),
        ("\ufeffa\r\n".encode("utf-16-be"), "ü\n", "utf-8", "ü\r\n".encode()),
        (XML.encode() + b"\xfc", '<?xml encoding="utf-8"?>ü', None, '<?xml encoding="utf-8"?>ü'.encode()),
    ],
)
def test_a_write_uses_the_encoding_that_is_named_or_declared(mcp, folder, before, content, encoding, after):
    path = fill(folder, {"f": before} if before else {}) / "f"
    mcp.ok("herdr_fs_write", path=str(path), content=content, encoding=encoding, overwrite=True)
    assert path.read_bytes() == after


def test_text_that_a_named_or_declared_encoding_lacks_is_refused(mcp, folder):
    path = fill(folder, {"f": XML + "TODO"}) / "f"
    assert edit(mcp, path, "中")["code"] == "encoding_mismatch"
    for more in ({"content": XML + "中"}, {"content": "中", "encoding": "latin-1"}):
        assert (
            mcp.call("herdr_fs_write", path=str(path), overwrite=True, **more)["code"] == "encoding_mismatch"
        )
    assert path.read_text() == XML + "TODO"


def test_a_big5_file_is_given_no_letter_that_only_hong_kongs_extension_has(mcp, folder):
    before = "// 這是一個設定檔，我們在這裡設定伺服器的位址。\nTODO\n".encode("big5")
    path = fill(folder, {"f": before}) / "f"
    assert mcp.ok("herdr_fs_read", path=str(path))["encoding"] == "cp950"
    assert (edit(mcp, path, "café")["code"], path.read_bytes()) == ("encoding_mismatch", before)


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "unicode_escape", "idna", "undefined", "a\0"])
def test_what_is_no_encoding_is_refused(mcp, folder, name):
    path = fill(folder, {"f": "TODO"}) / "f"
    assert mcp.call("herdr_fs_read", path=str(path), encoding=name)["code"] == "invalid_params"
    assert edit(mcp, path, "x", encoding=name)["code"] == "invalid_params"
    assert mcp.call("herdr_fs_write", path=f"{path}2", content="", encoding=name)["code"] == "invalid_params"
