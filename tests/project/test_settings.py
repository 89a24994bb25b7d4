import pytest

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import load_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HERDR_MCP_CONFIG_DIR", "~/settings")
    (tmp_path / "settings").mkdir()
    return tmp_path / "settings/config.toml"


def test_flags_win_over_the_environment_which_wins_over_the_file(config, monkeypatch):
    config.write_text('port = 1\nedge_port = 1\nhost = "::1"\n')
    monkeypatch.setenv("HERDR_MCP_PORT", "2")
    monkeypatch.setenv("HERDR_MCP_EDGE_PORT", "2")
    monkeypatch.setenv("HERDR_MCP_HOST", "")
    settings = load_settings(port=0, edge_port=None)
    assert (settings.port, settings.edge_port, settings.host) == (0, 2, "::1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_editors_save_it_with_values_as_people_type_them(config, tmp_path, encoding, newline):
    lines = [
        'roots = "~/café, ~/b/ ,"',
        'readonly = "Yes"',
        'port = "9000"',
        'edge_url = "HTTPS://Edge.Example:443/mcp/"',
    ]
    config.write_bytes(newline.join(lines).encode(encoding))
    settings = load_settings()
    assert settings.roots == (str(tmp_path / "café"), str(tmp_path / "b"))
    assert (settings.readonly, settings.port, settings.edge_url) == (True, 9000, "https://edge.example")


def test_an_empty_value_counts_as_unset(config):
    config.write_text('workspace = ""\nport = " "')
    settings = load_settings()
    assert (settings.workspace, settings.port) == ("herdr-mcp", 8772)


def test_host_names_may_be_separated_by_spaces(config):
    config.write_text('allowed_hosts = "desk.lan desk, other"')
    assert load_settings().allowed_hosts == ("desk.lan", "desk", "other")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("port = 70000", "port must be a port from 0 to 65535, not 70000"),
        ('readonly = "maybe"', "readonly must be true or false"),
        ("read_only = true", "Did you mean readonly?"),
        ('HERDR_MCP_ROOTS = "/a"', "Did you mean roots?"),
        ("roots = [1]", "roots must be a list of text"),
        ("settle = -1", "settle must be a number, 0 or more"),
        ("call_timeout = nan", "call_timeout must be a number above 0"),
        ("roots = ~/code", "line 1"),
        ("port =\u00a08000", "no-break space"),
        ("host = \u201clocalhost\u201d", "left double quotation mark"),
        ('host = "localhost\u201d', "right double quotation mark"),
        ('# \u201cmine\u201d\nhost = "localhost\u201d\n', "line 2, column 19). It holds a right double"),
        ("# \u201cmine\u201d\nroots = ~/code  # \u201call\u201d", "line 2, column 9). A line looks like"),
        ("```toml\nport = 8000\n```\n", "line 1, column 1). That line is a Markdown code fence"),
        ("port = 8000\n```\n", "line 2, column 1). That line is a Markdown code fence"),
    ],
)
def test_a_bad_file_names_itself_the_key_and_what_was_expected(config, text, expected):
    config.write_text(text)
    with pytest.raises(UserError) as refusal:
        load_settings()
    assert str(config) in str(refusal.value) and expected in str(refusal.value)


def test_a_bad_variable_is_named_and_a_login_in_it_is_not_echoed(config, monkeypatch):
    monkeypatch.setenv("HERDR_EDGE_URL", "https://me:hunter2@edge.example")
    with pytest.raises(UserError, match="HERDR_EDGE_URL: edge_url must be an address") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_config_set_keeps_comments_refuses_bad_values_and_hides_secrets(home):
    home.config.mkdir(parents=True)
    (file := home.config / "config.toml").write_text("# mine\nsettle = 2  # quick\n")
    home.run("config", "set", "roots", "~/a, ~/b")
    home.run("config", "set", "advisory_key", "hunter2-key")
    before = file.read_text()
    assert before.startswith("# mine\nsettle = 2  # quick\n")
    assert home.run("config", "set", "port", "many", check=False).returncode == 1
    assert file.read_text() == before
    assert home.json("config", "get", "roots") == {"roots": [str(home.path / "a"), str(home.path / "b")]}
    assert (
        "hunter2"
        not in home.run("config", "show", env={"HERDR_LINK_PROXY": "http://me:hunter2@proxy"}).stdout
    )
    home.run("config", "set", "settle", "")
    assert home.run("config", "get", "settle").stdout == "4\n"
