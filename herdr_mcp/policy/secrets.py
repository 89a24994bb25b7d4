"""Which paths hold secrets, judged by name. Reading, listing, search and Git output all ask here."""

import os
import re
from collections.abc import Callable
from itertools import pairwise

from herdr_mcp.policy.protected import folded

_FOLDERS = frozenset(
    # A version control system's own folder holds a copy of every file, secret or not.
    {".git", ".bare", ".hg", ".svn", ".jj"}
    | {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".cloudflared", ".password-store"}
    | {".secrets", ".credentials"}
)
_PAIRS = frozenset(
    {(".config", name) for name in ("gcloud", "gh", "github-copilot", "herdr-mcp", "hub", "op", "rclone")}
    | {(folder, "auth.json") for folder in (".codex", ".composer", "composer", "containers", "opencode")}
    | {(".docker", "config.json"), (".m2", "settings.xml"), (".wrangler", "config")}
    | {("library", "keychains"), ("share", "keyrings")}
)
_NAMES_IN = {folder: _FOLDERS | {name for first, name in _PAIRS if first == folder} for folder, _ in _PAIRS}
# Only Git's own parts of a bare repository, since its worktrees may be kept inside it.
_IN_BARE_REPOSITORY = re.compile(r"\.git/(config\Z|(objects|worktrees|modules|hooks)(/|\Z))")
_PI_FOLDER = [".pi", "agent"]
# These may be a package of source code or a drawer of passwords, so each file is judged by its name.
_AMBIGUOUS_FOLDERS = frozenset({"secrets", "credentials"})
_SOURCE = re.compile(
    r"""(?x)
      \.( pyi? | [cm]?[jt]sx? | go | rs | java | kts? | scala | swift | e?rb | php | [cf]s | [ch](pp|xx)?
        | cc | hh | mm? | exs? | heex | erl | dart | lua | zig | hs | mli? | clj[cs]? | tf | proto | graphql
        | vue | svelte | astro | s?css | less | html | haml | jbuilder | mdx? | rst )\Z
    | \A( makefile | dockerfile | license | readme | build(\.bazel)? | cmakelists\.txt | go\.(mod|sum)
        | (cargo|pyproject)\.toml | (package|tsconfig)\.json | py\.typed | \.git(ignore|keep) )\Z
    """
)
_TEMPLATE = re.compile(r"[._-](example|sample|template|dist|pub)(\.[a-z]+)?\Z")
_NAME = re.compile(
    r"""(?xs)
    [.\#]? (?:  # an editor's swap or autosave file puts one of these first
      \.env([._~-].*)? | .+\.env(\.(local|dev(elopment)?|staging|prod(uction)?))?
    | \.envrc(\.(local|private))? | \.flaskenv | \.dev\.vars(\..+)?
    | (id_(rsa|dsa|ecdsa|ed25519) | ssh_host_[a-z0-9]+_key)[^.]*
    | .+\.(pem|key|p8|p12|pkcs12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|tfstate|kubeconfig)
    | [._]netrc | kubeconfig(\.ya?ml)? | \.(bash|zsh|python|psql|mysql)_history
    | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|my\.cnf|s3cfg|boto|dockercfg|terraformrc)
    | \.(secret|token|claude\.json)
    | (secrets?|credentials?)(\.[\w-]+)?\.(json|ya?ml|toml|ini|cfg|conf|txt|xml|csv|properties|tfvars)
    | .+[._-](credentials|creds)\.(json|csv) | .+\.secrets?\.(json|ya?ml|toml|tfvars)
    | (client_secret|service[-_]?account)[^/]*\.json | [^/]*firebase-adminsdk[^/]*\.json
    | tokens?\.txt | token\.(json|pickle)
    ) (\.(bak|backup|old|orig|save|sw[op]) | \.\d+\.backup | [~\#])?  # a copy is as secret
    """
)


class Secrets:
    """Says which paths are hidden as secrets."""

    def __init__(self, settings_folder: str) -> None:
        self._ours = folded(os.path.realpath(settings_folder)) + "/"

    def hides(self, path: str, root: str, *, is_dir: bool = False) -> bool:
        """Say whether a path is hidden as a secret.

        `path` is absolute and normalised, in `root`. It need not exist; the disk isn't touched.
        """
        folder, _, name = path.rpartition("/")
        return self.in_folder(folder, root)(name, is_dir)

    def in_folder(self, folder: str, root: str) -> Callable[[str, bool], bool]:
        """Return a test of whether an entry of this folder is secret, given its name and if it is a folder.

        A walk asks this once for each folder, so that what the folder's path decides is worked out once.
        """
        spelling = folded(folder).rstrip("/") + "/"
        parts = spelling.split("/")[:-1]
        if (
            spelling.startswith(self._ours)
            or not _FOLDERS.isdisjoint(parts)
            or not _PAIRS.isdisjoint(pairwise(parts))
        ):
            return lambda name, is_dir: True
        secret_names = _NAMES_IN.get(parts[-1], _FOLDERS)
        if self._ours.startswith(spelling):
            secret_names |= {self._ours[len(spelling) : -1]}
        in_bare_repository, holds_pi_login = ".git/" in spelling, parts[-2:] == _PI_FOLDER
        # Only below the root: a project may itself be kept in a folder of that name.
        depth = root.rstrip("/").count("/")
        is_ambiguous = not _AMBIGUOUS_FOLDERS.isdisjoint(parts[depth + 1 :])

        def hides(name: str, is_dir: bool) -> bool:
            name = folded(name)
            if name in secret_names or (in_bare_repository and _IN_BARE_REPOSITORY.search(spelling + name)):
                return True
            if is_dir:
                return False
            if _NAME.fullmatch(name) or (holds_pi_login and name == "auth.json"):
                return not _TEMPLATE.search(name)
            if is_ambiguous or (name in _AMBIGUOUS_FOLDERS and len(parts) > depth):
                return not _TEMPLATE.search(name) and not _SOURCE.search(name)
            return False

        return hides
