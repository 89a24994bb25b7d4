import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.clients import commented_json
from herdr_mcp.ops.clients.settings_files import LOCAL_CLIENTS
from herdr_mcp.ops.clients.web_steps import WEB_CLIENTS
from herdr_mcp.ops.services.launcher import launcher_path, write_launcher

SERVER = {"command": "/opt/my tools/herdr-mcp", "args": ["serve", "--root", 'C:\\"é"']}


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GEMINI_CLI_HOME", raising=False)

    def write(client, text):
        path = LOCAL_CLIENTS[client].settings_file()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


def entry_in(client, text):
    settings = (tomllib.loads if client == "codex" else commented_json.parse)(text.removeprefix("\ufeff"))
    return settings[LOCAL_CLIENTS[client].section]["herdr"]


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("codex", ""),
        ("codex", '# mine\nmodel = "a"  # why\n\n[mcp_servers.other]\ncommand = "x"\n\n[tui]\nx = 1'),
        ("codex", '\ufeffmodel = "a"\r\n[mcp_servers]\r\nother = { command = "x" }\r\n'),
        ("codex", 'mcp_servers = { other = { command = "x" } }\n'),
        ("codex", '[mcp_servers.a]\ncommand = "x"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "y"\n'),
        ("claude-code", '{"big": 12345678901234567890, "n": 1.0e3, "projects": {"/a": {"mcpServers": {}}}}'),
        ("cursor", '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"other": {"url": "http://a//b"}\r\n\t}\r\n}\r\n'),
        ("vscode", '// {mine}\n{\n  /* "servers": 1 */ "servers": { // none yet\n  },\n  "inputs": [1,],\n}'),
        ("vscode", "// only a comment"),
        ("gemini", ""),
    ],
)
def test_saving_adds_our_entry_and_keeps_every_other_character(settings_file, client, text):
    path, server = settings_file(client, text), SERVER | {"env": {"A": "1"}}
    LOCAL_CLIENTS[client].save(server)
    saved = path.read_bytes().decode()
    assert entry_in(client, saved) == LOCAL_CLIENTS[client].extras | server
    remaining = iter(saved)
    assert all(char in remaining for char in text)
    if client == "codex":
        others = tomllib.loads(saved.removeprefix("\ufeff"))
        del others["mcp_servers"]["herdr"]
        assert others == {"mcp_servers": {}} | tomllib.loads(text.removeprefix("\ufeff"))
    assert "\r" not in text or saved.count("\n") == saved.count("\r\n")
    LOCAL_CLIENTS[client].save(server)
    assert path.read_bytes().decode() == saved


@pytest.mark.parametrize(
    ("client", "text", "kept"),
    [
        (
            "codex",
            '[mcp_servers.herdr]\ncommand = "old"\nrequired = false\n[mcp_servers.herdr.env]\nA = "1"\n',
            {"required": False, "env": {"A": "1"}},
        ),
        ("codex", '[mcp_servers.herdr]\nurl = "http://a"\nbearer_token_env_var = "T"\n', {"required": True}),
        ("gemini", '{"mcpServers": {"herdr": {"command": "old", "trust": true}}}', {"trust": True}),
        ("claude-code", '{"mcpServers": {"herdr": {"type": "http", "url": "http://a"}}}', {"type": "stdio"}),
    ],
)
def test_an_earlier_entry_keeps_the_owners_choices_but_not_a_url(settings_file, client, text, kept):
    path = settings_file(client, text)
    LOCAL_CLIENTS[client].save(SERVER)
    assert entry_in(client, path.read_text()) == SERVER | kept


@pytest.mark.parametrize(
    ("client", "data"),
    [
        ("codex", b"model = "),
        ("codex", b"mcp_servers = 1"),
        ("codex", b'mcp_servers.other.command = "x"\nmodel = "a"\n'),
        ("cursor", b'{"mcpServers": {'),
        ("cursor", b"[]"),
        ("cursor", b'{"mcpServers": null}'),
        ("cursor", b'{"a": "caf\xe9"}'),
    ],
)
def test_a_file_that_makes_no_sense_is_named_and_left_alone(settings_file, client, data):
    path = settings_file(client, data)
    with pytest.raises(UserError, match=f"{path}, so it was left alone"):
        LOCAL_CLIENTS[client].save(SERVER)
    assert path.read_bytes() == data


def test_a_linked_file_stays_linked_and_keeps_its_mode(settings_file, tmp_path):
    link = settings_file("cursor", "{}")
    target = link.rename(tmp_path / "dotfile")
    target.chmod(0o640)
    link.symlink_to(target)
    LOCAL_CLIENTS["cursor"].save(SERVER)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert entry_in("cursor", target.read_text())["args"] == SERVER["args"]


TRICKY_TEXT = st.text('ab/*,:{}[]"\\\n é', max_size=6)
VALUES = st.recursive(
    TRICKY_TEXT | st.integers(), lambda inner: st.dictionaries(TRICKY_TEXT, inner), max_leaves=6
)


@given(st.dictionaries(TRICKY_TEXT, VALUES, max_size=3), VALUES, st.sampled_from([None, 2]))
def test_splicing_a_value_changes_nothing_else(others, value, indent):
    text = json.dumps(others | {"servers": others}, indent=indent)
    edited = commented_json.with_value(text, ("servers", "herdr"), value)
    assert json.loads(edited) == others | {"servers": others | {"herdr": value}}


def test_it_prints_what_it_would_write_and_writes_only_what_starts(home):
    root, file = home.repository(), home.path / "elsewhere/config.toml"
    env = {"CODEX_HOME": str(file.parent), "HERDR_MCP_READONLY": "1", "HERDR_MCP_TOKEN": "a secret"}
    printed = entry_in("codex", home.run("connect", "codex", cwd=root, env=env).stdout)
    assert printed["args"][-2:] == ["--root", str(root)] and not file.exists()
    assert printed["env"]["HERDR_MCP_READONLY"] == "1" and "HERDR_MCP_TOKEN" not in printed["env"]
    assert "18 tools" in home.run("connect", "codex", "--write", cwd=root, env=env).stdout
    assert entry_in("codex", file.read_text()) == printed

    write_launcher(home.config, "/no/python")
    assert home.json("connect", "cursor")["server"]["command"] == str(launcher_path(home.config))
    failed = home.run("connect", "cursor", "--write", check=False)
    assert failed.returncode == 1 and "/no/python" in failed.stderr and not (home.path / ".cursor").exists()


@pytest.mark.parametrize(
    ("client", "public_url", "url"),
    [
        ("chatgpt", "https://mcp.example.com", "https://mcp.example.com/mcp"),
        ("chatgpt", "http://desk.lan:8771", None),
        ("home-assistant", "http://desk.lan:8771", "http://desk.lan:8771/agents/mcp"),
        ("home-assistant", "http://127.0.0.1:8771", None),
    ],
)
def test_a_web_client_gets_a_url_it_can_reach_or_the_way_to_one(tmp_path, client, public_url, url):
    setup = WEB_CLIENTS[client](Settings(home=tmp_path, public_url=public_url))
    assert setup.url == url and (url or "worker bootstrap") in " ".join(setup.steps)


def test_a_web_client_has_steps_and_nothing_to_write(home):
    assert "client id is home-assistant" in home.run("connect", "home-assistant").stdout
    assert "leave out --write" in home.run("connect", "chatgpt", "--write", check=False).stderr
