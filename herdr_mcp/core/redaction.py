"""Keeping secrets and terminal control codes out of logs, reports and listings."""

import re

from herdr_mcp.contract.callers import SECRET_PREFIX

HIDDEN = "[redacted]"
SECRET_NAME = re.compile(r"token|secret|password|passwd|authorization|api[_-]?key|private[_-]?key", re.I)

_TOKEN = re.compile(
    rf"\b(?:{SECRET_PREFIX}|whsec_|gh[pousr]_|github_pat_|sk-|xox[abp]-|glpat-|pypi-Ag|[sr]k_live_|eyJ"
    r"|[sr]k_test_)[\w+/=.-]{8,}|\b(?:AKIA|ASIA|AIza|npm_|hf_)[A-Za-z0-9][\w-]{15,}"
)

# Each starts with text that it can't match without, since looking for that is far quicker.
_Shape = tuple[str, re.Pattern[str], str]
_ANYWHERE: tuple[_Shape, ...] = (
    ("", _TOKEN, HIDDEN),
    (" ", re.compile(r"\b(Bearer|Basic) +[\w+/=.~-]{6,}", re.I), rf"\1 {HIDDEN}"),
    ("@", re.compile(r"(?<=://)[^\s/]{1,512}@"), f"{HIDDEN}@"),
)
_QUERY_NAME = r"[?&](?:code|code_verifier|state|key|sig|signature)="
_IN_LOGS: tuple[_Shape, ...] = (
    *_ANYWHERE,
    ("=", re.compile(rf"({_QUERY_NAME})[^\s&]+", re.I), rf"\1{HIDDEN}"),
    ("=", re.compile(rf"((?:{SECRET_NAME.pattern})\w{{0,40}}=)[^\s&]+", re.I), rf"\1{HIDDEN}"),
)

# One literal shell word. It stops short of what a shell would run, so `TOKEN=$(rm x)` hides nothing.
_WORD = r"""(?:'[^'\n;|`]{1,512}'|"(?:[^"\n;|`$]|\$(?!\()){1,512}"|[^\s'"`$;&|<>()][^\s'"`;&|<>()]*)"""
# A quoted word with separators in it, and a start of a command that surely leaves no quote open.
_QUOTED = r"""(?:'[^'\n]{1,512}'|"(?:[^"\n`$\\]|\$(?![({])){1,512}")"""
_OUTSIDE_QUOTES = r"""(?:[^'"\\#`$<]|\$(?=\w)|'[^']*'|"(?:[^"\\`$]|\$(?=\w))*")*+"""
_NAME = rf"(?:{SECRET_NAME.pattern}|passphrase|credentials?|(?:access|_)key|[_-]pass|_pwd|_auth|cookie)"
_SAME_COMMAND = r"\b[^\n;&|]{0,300}?"
_BEFORE_A_SECRET = (
    _QUERY_NAME,
    rf"{_NAME}(?:[_-][\w-]{{0,40}})?=",
    r"(?<![a-z0-9])(?-i:PASS|PAT|KEY)=",
    rf"""{_NAME}["']?[ \t]+= *(?=["']|[^\s(]+(?:\n|\Z))""",  # as in a settings file
    rf"""{_NAME}["']?: *(?!Bearer |Basic |token )|\bAuthorization: *token +""",
    rf"\s--?[\w-]{{0,40}}(?:{_NAME}|pass) +(?!-)",
    rf"\b(?:set|config){_SAME_COMMAND}{_NAME} +(?!-)",
    rf"\b(?:curl|wget|http){_SAME_COMMAND}\s(?:-u *|--(?:proxy-)?user[ =]|--auth[ =])",
    rf"\b(?:sshpass|login){_SAME_COMMAND}\s-p *|\b(?:mysql|mariadb)\w*{_SAME_COMMAND}\s-p",
    rf"\bredis-cli{_SAME_COMMAND}\s-a +",
    rf"\bzip{_SAME_COMMAND}\s(?-i:-P) +|\bcurl{_SAME_COMMAND}\s(?-i:-b) +|\spass:",
    rf"\bsecret +set{_SAME_COMMAND}\s(?:-b|--body)[ =]",
    r"\bhooks\.slack\.com/services/|\bdiscord(?:app)?\.com/api/webhooks/",
)
_known: set[str] = set()


def remember_secret(secret: str) -> None:
    """Redact this very text from now on. A secret that the owner chose has no shape to know it by."""
    if len(secret) >= 6:
        _known.add(secret)


def redact(text: str) -> str:
    """Replace the tokens and logins in a line for a log."""
    return _replace(text, _IN_LOGS)


def redact_command(command: str) -> str:
    """Replace the tokens and logins in a shell command, and keep what it does readable."""
    # These are compiled on first use, since most processes never see a command.
    for before in _BEFORE_A_SECRET:
        command = re.sub(rf"({before}){_QUOTED}", _hide_if_quoted, command, flags=re.I)
    patterns = [rf"({before}){_WORD}" for before in _BEFORE_A_SECRET]
    patterns.append(rf"(\b(?:echo|printf) +){_WORD}(?= *\|[^\n;&|]{{0,300}}(?:sudo -S|-stdin|--with-token))")
    patterns.append(r"(PRIVATE KEY-----\n)(?:[A-Za-z0-9+/=]+\n)*[A-Za-z0-9+/=]+")
    for pattern in patterns:
        command = re.sub(pattern, rf"\1{HIDDEN}", command, flags=re.I)
    return _replace(command, _ANYWHERE)


def _hide_if_quoted(found: re.Match[str]) -> str:
    """Hide a quoted value, unless its first quote may close an earlier one, and so be followed by code."""
    is_literal = re.fullmatch(_OUTSIDE_QUOTES, found.string[: found.end(1)])
    return found[1] + HIDDEN if is_literal else found[0]


def _replace(text: str, shapes: tuple[_Shape, ...]) -> str:
    for secret in _known:
        text = text.replace(secret, HIDDEN)
    for needed, shape, replacement in shapes:
        if needed in text:
            text = shape.sub(replacement, text)
    return text


def printable(text: str) -> str:
    """Return someone else's text as one line that can't move the cursor or reorder what is around it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
