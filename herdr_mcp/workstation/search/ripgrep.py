"""Running the search in `rg`, to learn which files have no match.

Python then reads only the others: those with a match, and those that `rg` passed over or took for binary.
So results are the same without `rg`, with a broken one, and with a pattern that it refuses.
"""

import fcntl
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen

_OPTIONS = (
    *("--no-config", "--hidden", "--no-require-git", "--sort=path", "--no-mmap"),
    *("--count", "--include-zero", "--max-count=1", "--with-filename", "--null"),
)
_PIPE_BYTES = 1024 * 1024
_RECORD = re.compile(r"\./([^\0]*)\0(\d+)\n")
_TOKEN = re.compile(r"\\.|\[\^?+\]?+(?:\\.|[^\]])*\]|\{\d*,?\d*\}|\(\?[a-zA-Z-]+[:)]|.", re.S)
# Syntax that `rg` accepts with another meaning: set operations, and white space that doesn't count.
_MEANS_SOMETHING_ELSE = re.compile(r"\[.*(\[|&&|--|~~|\\[<>])|\(\?[a-zA-Z-]*x", re.S)
_LEGACY_CHARACTER = r"(?-u:[\x80-\xff]+.?)"
# A character that is cut short, or a continuation byte too many.
_NOT_UTF8 = (
    r"(?-u:(?:[\xc0-\xff]|[\xe0-\xff][\x80-\xbf]|[\xf0-\xff][\x80-\xbf]{2})(?:[\x00-\x7f\xc0-\xff]|$)"
    r"|(?:^|[\x00-\x7f]|[\xc0-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\x80-\xbf]{3})[\x80-\xbf])"
)
_LINE_ENDS = {"^": r"(?:^|\r)", r"\A": r"(?:^|\r)", "$": r"(?:$|\r)", r"\Z": r"(?:$|\r)"}


@contextmanager
def files_without_match(
    folder: str, pattern: re.Pattern[str], options: list[str], counts: Counter[str]
) -> Iterator[Callable[[str], bool]]:
    """Yield a test that says if `rg` found no match in a file, and then counts it. Ask it in walk order."""
    with ExitStack() as stack:
        batches: Iterator[dict[str, str]] = iter(())
        if (rg := shutil.which("rg")) and (source := _for_ripgrep(pattern)):
            command = [os.path.abspath(rg), *_OPTIONS, *options, "--glob=!.git", f"--regexp={source}", "./"]
            with suppress(OSError, ValueError):
                process = stack.enter_context(
                    Popen(command, cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
                )
                stack.callback(process.kill)
                assert process.stdout
                batches = _batches(process.stdout.fileno())
                if sys.platform == "linux":  # or `rg` stands still while the walk reads its ignore rules
                    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        batch: dict[str, str] = {}
        start = len(folder.rstrip("/")) + 1

        def is_ruled_out(path: str) -> bool:
            nonlocal batch
            name = path[start:]
            while name not in batch and _ends_before(batch, name) and (later := next(batches, None)):
                batch = later
            if batch.get(name) != "0":
                return False
            counts["searched"] += 1
            return True

        yield is_ruled_out


def _ends_before(batch: dict[str, str], name: str) -> bool:
    # A slash sorts before every character, since a folder's files come right after its name.
    return next(reversed(batch), "").replace("/", "\0") < name.replace("/", "\0")


def _batches(descriptor: int) -> Iterator[dict[str, str]]:
    """Yield text files' names with their counts of matches, as many at a time as `rg` has got to."""
    unread = b""
    while chunk := os.read(descriptor, 65536):
        unread += chunk
        whole = unread.find(b"\n", unread.rfind(b"\0")) + 1 if b"\0" in unread else 0
        if batch := dict(_RECORD.findall(os.fsdecode(unread[:whole]))):
            yield batch
        unread = unread[whole:]


def _for_ripgrep(pattern: re.Pattern[str]) -> str | None:
    """Return a regex that matches in a file's bytes wherever `pattern` would in its text, if there is one."""
    tokens = _TOKEN.findall(pattern.pattern)
    if any(map(_MEANS_SOMETHING_ELSE.match, tokens)):
        return None
    source = "(?i)" * bool(pattern.flags & re.IGNORECASE) + "".join(map(_widened, tokens))
    # `rg` can't tell whether a file in a legacy encoding has these letters, so it reports all such files.
    names_other_letters = not pattern.pattern.isascii() or re.search(r"\\[xuU]", pattern.pattern)
    return f"{source}|{_NOT_UTF8}" if names_other_letters else source


def _widened(token: str) -> str:
    """Spell a token for `rg`, so that it also matches in a legacy encoding or beside a carriage return."""
    if token == "." or token.startswith("[^") or re.search(r"\\[wWsSD]", token):
        return f"(?:{token}|{_LEGACY_CHARACTER})"
    if token == "{" or (token[0] == "\\" and not token[-1].isalnum()):
        return f"\\x{{{ord(token[-1]):x}}}"  # `rg` refuses most escaped punctuation, and gives `\<` a meaning
    return _LINE_ENDS.get(token, token)
