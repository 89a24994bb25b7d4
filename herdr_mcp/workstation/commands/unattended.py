"""The variables that keep a command from waiting for a person who isn't there. Standard library only."""

from collections.abc import Mapping

_EDITORS = ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR")
_EDITORS_THAT_NEVER_WAIT = ("true", ":", "cat")
# Each would open a window, or draw on the terminal in which the runtime was started.
_WAYS_TO_ASK = ("SSH_ASKPASS", "SUDO_ASKPASS", "GPG_TTY")
_NO_PAGER = {"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat"}
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}
# These outrank the owner's Git configuration. GIT_EDITOR would also outrank the command's own
# `EDITOR=true git …` and `git -c core.editor=true …`, which must still work.
_GIT_SETTINGS = {
    "core.editor": "${VISUAL:-$EDITOR}",
    "sequence.editor": """sh -c "$(git var GIT_EDITOR)"' "$@"' editor""",
}


def unattended(environment: Mapping[str, str], *, tty: bool) -> dict[str, str]:
    """Return the environment with pagers off and, unless a terminal can answer, editors and prompts too."""
    result = {name: value for name, value in environment.items() if name not in _WAYS_TO_ASK} | _NO_PAGER
    if tty:
        return result | {"TERM": "xterm"}
    for name in _EDITORS:
        if result.get(name) not in _EDITORS_THAT_NEVER_WAIT:
            result.pop(name, None)
    given = result.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    for number, (key, value) in enumerate(_GIT_SETTINGS.items(), first):
        result |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {"EDITOR": "false"} | result | _NO_PROMPT | {"GIT_CONFIG_COUNT": str(first + len(_GIT_SETTINGS))}
