"""Which agent a pane runs, from its foreground process, and its state, from its title and screen."""

import os
import re

KINDS = ("claude", "codex", "pi", "gemini", "opencode", "amp")

_SPINNER = "\u2800-\u28ff◐◑◒◓"
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|sh|bash|zsh|fish")


def kind_of(argv):
    names = [os.path.basename(word) for word in argv]
    if names and _INTERPRETER.fullmatch(names[0]) and not {"-c", "-m"} & set(names[1:2]):
        names = [name for name in names[1:] if not name.startswith("-")]
    return names[0] if names and names[0] in KINDS else None


def without_spinner(title):
    return re.sub(f"^[{_SPINNER}✳] ", "", title).strip()


def _claude(title, text):
    *above, footer = re.split(r"(?m)^\s*─{3,}.*$", text.lower())
    cancellable = "esc to cancel" in footer
    if re.match(f"[{_SPINNER}] ", title):
        return "working"
    if cancellable and re.search(r"(?s)enter to confirm|enter to select.*to navigate", footer):
        return "blocked"
    if re.search(r"(?m)^\s*[*·✢✶✻✽] \S.*…( \(\d+[smh].*)?$", "\n".join(text.splitlines()[-12:])):
        return "working"
    if len(above) > 1 and re.search(r"(?m)^\s*❯", above[-1]) and "esc to cancel" not in above[-1]:
        return "idle"
    if cancellable and "do you want to proceed?" in footer:
        return "blocked"
    asks = re.search(r"(?is)(do you want|would you like) to.*(yes|❯)|review your answers", text)
    return "blocked" if asks and not re.search(r"(?m)^\s*❯\s*$", text) else "idle"


def _codex(title, text):
    if "action required" in title.lower():
        return "blocked"
    if re.search(f"(^| )[{_SPINNER}]( |$)", title):
        return "working"
    if re.search(r"(?is)enter to confirm or esc to cancel|do you trust|(you want|you like) to.*yes", text):
        return "blocked"
    return "working" if re.search(r"Working \(.*esc to interrupt", text) else "idle"


def state_of(kind, title, text):
    if kind == "claude":
        return _claude(title, text)
    if kind == "codex":
        return _codex(title, text)
    return "working" if "Working..." in text else "idle"
