"""Who is calling, and what the owner allowed them."""

from dataclasses import dataclass

from herdr_mcp.contract.results import Json

FULL_ACCESS = ("read", "write", "exec", "agents")
SCOPES = ("read", "write", "sandbox", "exec", "agents")

SCOPE_MEANINGS = {
    "read": "read, list and search files, and see Git history and Herdr's panes",
    "write": "create and edit files (a changed script can later run as you)",
    "sandbox": "run commands in a sandbox, which confines them to the roots",
    "exec": "run any command as you, with no sandbox",
    "agents": "read and instruct your coding agents, which act as you",
}

# Every secret we mint starts with this, so that logs can be scrubbed by shape.
SECRET_PREFIX = "hmcp_"


@dataclass(frozen=True, slots=True)
class Caller:
    """A connector, a local token or the owner. Idempotency keys and subscriptions belong to `id`."""

    id: str
    name: str
    scopes: frozenset[str]
    via: str  # edge, http, stdio, browser or cli
    roots: tuple[str, ...] | None = None  # None: every served root
    own_roots: tuple[str, ...] = ()  # named by the owner for this caller alone (`serve --stdio --root`)

    @property
    def is_confined(self) -> bool:
        """Say whether its commands run in the sandbox, and so whether its file tools keep the same rules."""
        return "sandbox" in self.scopes and "exec" not in self.scopes

    def to_json(self) -> Json:
        roots = None if self.roots is None else list(self.roots)
        return {"id": self.id, "name": self.name, "scopes": sorted(self.scopes), "roots": roots}

    @classmethod
    def from_json(cls, data: Json, *, via: str) -> "Caller":
        roots = data.get("roots")
        limit = None if roots is None else tuple(map(str, roots))
        return cls(str(data["id"]), str(data["name"]), frozenset(data["scopes"]), via, limit)


def owner(via: str, own_roots: tuple[str, ...] = ()) -> Caller:
    """Make the caller that stands for the owner, who has full access."""
    return Caller("owner", "owner", frozenset(FULL_ACCESS), via, own_roots=own_roots)
