"""Which agents a person means. People don't speak in ids."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from herdr_mcp.agents.text import runs, squashed, untitled, words

UNDETECTED = "new"  # the kind of an agent that Herdr has yet to recognise
_MIN_ID_PREFIX = 8

_FILLER = frozenset(
    "a about agent agents an any are at by called coding for folder from has in is it its me my named now of "  # noqa: SIM905
    "on one ones pane please project repo right s session sessions still tab task that thats the to what "
    "whats whatever which whichever who whoever whos with workspace currently just code".split()
)
_FOCUS = frozenset({"focused", "focussed", "focus", "current", "this", "selected", "front", "foreground"})
_SETTLED = ("idle", "done")
_STATES = {
    **dict.fromkeys(("blocked", "waiting", "stuck", "asking"), ("blocked",)),
    **dict.fromkeys(("working", "busy", "running"), ("working", "starting")),
    **dict.fromkeys(("idle", "done", "finished", "completed", "free"), _SETTLED),
    "starting": ("starting",),
    "closed": ("closed",),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """An agent as a person knows it. A closed one has no pane."""

    title: str
    kind: str
    state: str  # working, blocked, done, idle, starting, unknown or closed
    cwd: str | None = None
    pane_id: str | None = None
    terminal_id: str | None = None
    session_id: str | None = None
    transcript: str | None = None
    workspace: str | None = None
    workspace_id: str | None = None
    name: str | None = None  # Herdr's name for it
    other_names: tuple[str, ...] = ()  # labels, and what else its title has been
    focused: bool = False
    active_ms: int = 0

    @property
    def folder(self) -> str | None:
        return os.path.basename(self.cwd) if self.cwd else None

    @property
    def titled(self) -> bool:
        return self.title != untitled(self.kind)

    @property
    def names(self) -> list[str]:
        return [
            name for name in (self.title, self.folder, self.workspace, self.name, *self.other_names) if name
        ]


def search(profiles: Sequence[Profile], said: str) -> list[Profile]:
    """Return all the agents that fit: by an id, or else by every word that means something."""
    return _by_id(profiles, said.strip()) or [profile for profile in profiles if _fits(profile, words(said))]


def resolve(profiles: Sequence[Profile], said: str) -> list[Profile]:
    """Return the agents that fit best.

    A whole name beats a part of one, or `api` couldn't be told from `api-docs`.
    """
    if identified := _by_id(profiles, said.strip()):
        return identified
    spoken = words(said)
    if any(word not in _FILLER and word not in _STATES and word not in _FOCUS for word in spoken):
        for phrase in _phrases(spoken):
            if named := [profile for profile in profiles if phrase in map(squashed, profile.names)]:
                return named
    return search(profiles, said)


def _phrases(spoken: list[str]) -> list[str]:
    """Return what was said, and that without "the" and "one" around it."""
    bare = spoken[spoken[0] == "the" :]
    return ["".join(spoken), "".join(bare), "".join(bare[:-1] if bare[-1] in _FILLER else bare)]


def _by_id(profiles: Sequence[Profile], said: str) -> list[Profile]:
    def by_prefix(profile: Profile) -> bool:
        return len(said) >= _MIN_ID_PREFIX and (profile.session_id or "").startswith(said.lower())

    path = os.path.expanduser(said).rstrip("/") if said.isprintable() else said
    return (
        [p for p in profiles if said in (p.pane_id, p.session_id, p.terminal_id)]
        or [p for p in profiles if by_prefix(p) or (p.pane_id and squashed(p.pane_id) == squashed(said))]
        or [p for p in profiles if p.cwd == path]
    )


def _fits(profile: Profile, spoken: list[str]) -> bool:
    known = {profile.kind, (profile.workspace_id or "").lower()}.union(*map(runs, profile.names))
    unspaced = [squashed(name) for name in profile.names if not name.isascii()]

    def named(word: str) -> bool:
        spellings = {word, word + "s", word.removesuffix("s") or word}
        return bool(spellings & known) or (not word.isascii() and any(word in name for name in unspaced))

    def understood(at: int, word: str) -> bool:
        before, after = spoken[at - 1 : at], spoken[at + 1 : at + 2]
        if word in _FILLER or (word == "working" and after in (["on"], ["in"])):
            return True
        if any(
            joined != word and joined in known
            for joined in ("".join([*before, word]), "".join([word, *after]))
        ):
            return True
        if word in _STATES or word in _FOCUS:
            # On its own such a word is about the agent; among others it may be part of a title.
            described = profile.focused if word in _FOCUS else profile.state in _STATES[word]
            return described or (named(word) and len(meaningful) > 1)
        return named(word)

    meaningful = [word for word in spoken if word not in _FILLER]
    return bool(spoken) and all(understood(at, word) for at, word in enumerate(spoken))
