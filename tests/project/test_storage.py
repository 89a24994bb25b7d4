import pytest

from herdr_mcp.contract.migrations import Migration
from herdr_mcp.core.database import open_database
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import socket_path
from herdr_mcp.core.redaction import redact

FIRST = Migration(["CREATE TABLE notes (text TEXT)"])
ADDS = Migration(["ALTER TABLE notes ADD COLUMN colour TEXT"])
BREAKS = Migration(["ALTER TABLE notes RENAME TO memos"], shuts_out_older=True)


def test_an_older_release_opens_a_database_that_only_gained_things(tmp_path):
    path = tmp_path / "db"
    open_database(path, [FIRST]).execute("INSERT INTO notes VALUES ('kept')").connection.close()
    open_database(path, [FIRST, ADDS]).close()
    assert tuple(open_database(path, [FIRST]).execute("SELECT * FROM notes").fetchone()) == ("kept", None)
    open_database(path, [FIRST, ADDS]).close()  # and going forward again repeats nothing


def test_a_database_that_is_too_new_or_is_none_is_refused_untouched(tmp_path):
    open_database(tmp_path / "new", [FIRST, BREAKS]).close()
    (tmp_path / "junk").write_text("not a database" * 100)
    for name, reason in (("new", "needs herdr-mcp"), ("junk", "not a database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(UserError, match=reason):
            open_database(tmp_path / name, [FIRST])
        assert (tmp_path / name).read_bytes() == before


def test_a_migration_that_fails_changes_nothing(tmp_path):
    path = tmp_path / "db"
    open_database(path, [FIRST]).close()
    with pytest.raises(UserError):
        open_database(path, [FIRST, Migration([*ADDS.statements, "NONSENSE"])])
    open_database(path, [FIRST, ADDS]).close()


def test_a_long_settings_path_still_gets_a_socket_of_its_own(tmp_path):
    paths = {socket_path(tmp_path / (letter * 120), "runtime.sock") for letter in "ab"}
    assert len(paths) == 2 and all(len(str(path)) < 104 for path in paths)


@pytest.mark.parametrize(
    "line",
    [
        "authorization: Bearer SECRETvalue",
        "got hmcp_local_SECRETvalue",
        "http://me:SECRET@value@proxy:8080",
        "/callback?code=SECRET&state=x",
        "CLOUDFLARE_API_TOKEN=SECRET",
    ],
)
def test_secrets_are_scrubbed_by_their_shape(line):
    assert "SECRET" not in redact(line) and "value" not in redact(line)
