"""Telling, from what a failed command printed, that the sandbox probably caused the failure."""

import re

_OUTSIDE = "If it must run outside, call again with unsandboxed: true and a reason; the owner is asked."
_HINTS = (
    (
        r"unable to unlink old .*busy",
        "Git tried to rewrite a hidden or protected file. If it is unchanged, run git status and try again.",
    ),
    (
        r"Read-only file system|EROFS|Device or resource busy|EBUSY|could not write config file",
        "The sandbox lets commands write only to the roots, ~ and /tmp, and not to secret files, files that "
        "run by themselves (Git's hooks and config, editors' and agents' settings) or hard-linked files.",
    ),
    (
        r"Network is unreachable|ENETUNREACH|[Cc]ould not resolve|failure in name resolution|EAI_AGAIN",
        "The sandbox reaches the network only through the proxy in HTTPS_PROXY, so not by SSH.",
    ),
    (
        r"Connection refused|ECONNREFUSED|Couldn't connect to server|docker\.sock|Docker daemon",
        "The sandbox reaches only servers that its own commands started, and ports in sandbox_hosts.",
    ),
    (
        r"Operation not permitted|EPERM|Permission denied|EACCES|no new privileges|No usable sandbox",
        "The sandbox forbids privileges, namespaces, protected files and sockets outside /tmp and ~.",
    ),
)


def hint_for(output: str, blocked_hosts: list[str], *, owners_home: str) -> str | None:
    if blocked_hosts:
        return "The sandbox blocked the hosts in blocked_hosts. Retry once the owner has approved them."
    for pattern, hint in _HINTS:
        if re.search(pattern, output):
            return f"{hint} {_OUTSIDE}"
    if re.search(rf"(?m)^(?=.*No such file).*({re.escape(owners_home)}|/herdr-mcp/home)/\.", output):
        return (
            f"The sandbox hides the owner's home folder, apart from toolchains and sandbox_read. {_OUTSIDE}"
        )
    return None
