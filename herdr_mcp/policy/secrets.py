"""Which paths hold secrets, judged by name. Reading, listing, search and Git output all ask here."""

import os
import re
import unicodedata

_FOLDERS = frozenset(
    {".git", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", ".secrets", ".credentials"}
)
_PAIRS = frozenset(
    {
        (".config", "gcloud"),
        (".config", "gh"),
        (".config", "herdr-mcp"),
        (".docker", "config.json"),
        (".codex", "auth.json"),
        ("library", "keychains"),
    }
)
# These may be a package of source code or a drawer of passwords, so each file is judged by its ending.
_AMBIGUOUS_FOLDERS = frozenset({"secrets", "credentials"})
_SOURCE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|rb|php|cs|[ch](pp)?|cc|exs?|tf|proto|vue|svelte"
    r"|s?css|html|mdx?|rst)\Z"
)
_TEMPLATE = re.compile(r"[._-](example|sample|template|dist|pub)(\.[a-z]+)?\Z")
_NAME = re.compile(
    r"""(?xs)
      \.env([._~-].*)? | .+\.env | \.envrc | \.dev\.vars(\..+)?
    | (id_(rsa|dsa|ecdsa|ed25519) | ssh_host_[a-z0-9]+_key)[^.]*(\.(bak|old|orig))?
    | .+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate)(\.(bak|backup|old|orig)|~)?
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token)
    | \.?(secrets?|credentials?)(\.[\w-]+)?\.(json|ya?ml|toml|ini|cfg|conf|txt|xml|csv|properties)
    | (client_secret|service[-_]account)[^/]*\.json | \.?tokens?\.txt | \.?token\.json
    """
)


def _folded(path: str) -> str:
    """The spelling under which a case- and accent-form-blind file system would find it."""
    if path.isascii():
        return path.lower()
    visible = "".join(char for char in path if unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFKC", visible).casefold()


class Secrets:
    def __init__(self, settings_folder: str) -> None:
        self._ours = _folded(os.path.realpath(settings_folder)) + "/"

    def hides(self, path: str, root: str, *, is_dir: bool = False) -> bool:
        """`path` is absolute and normalised, in `root`. It need not exist; the disk isn't touched."""
        folded = _folded(path)
        if (folded + "/").startswith(self._ours):
            return True
        parts = folded.split("/")
        if not _FOLDERS.isdisjoint(parts) or not _PAIRS.isdisjoint(zip(parts, parts[1:], strict=False)):  # noqa: RUF007
            return True
        name = parts[-1]
        if is_dir or _TEMPLATE.search(name):
            return False
        if _NAME.fullmatch(name):
            return True
        # Only below the root: a project may itself be kept in a folder of that name.
        below = parts[root.rstrip("/").count("/") + 1 :]
        return not _AMBIGUOUS_FOLDERS.isdisjoint(below) and not _SOURCE.search(name)
