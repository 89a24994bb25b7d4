"""Where the owner gets a Cloudflare token: a filled-in form, or wrangler's login."""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import quote, urlencode

from herdr_mcp.contract.results import compact_json
from herdr_mcp.ops.cloudflare.failures import TOKENS_PAGE

_WRANGLER_TIMEOUT_S = 30  # it may refresh its login first


def token_form_url(*, artifacts: bool, domain: bool) -> str:
    """Give the address of Cloudflare's token form, with just the permissions that this run needs."""
    permissions = {"workers_scripts": "edit", "account_settings": "read"}
    if artifacts:
        permissions["workers_r2"] = "edit"
    if domain:
        permissions["workers_routes"] = "edit"
    groups = compact_json([{"key": key, "type": access} for key, access in permissions.items()])
    fields = {"permissionGroupKeys": groups, "accountId": "*", "zoneId": "all", "name": "herdr-mcp"}
    return f"{TOKENS_PAGE}?{urlencode(fields, quote_via=quote)}"


def wrangler_token() -> str | None:
    """Ask a `wrangler` on PATH for the token of its login. None if there is neither."""
    try:
        done = subprocess.run(
            ["wrangler", "auth", "token", "--json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            cwd=Path.home(),  # in a project, it would read that project's settings and .env
            env=os.environ | {"WRANGLER_SEND_METRICS": "false"},
            timeout=_WRANGLER_TIMEOUT_S,
        )
        return str(json.loads(done.stdout)["token"])
    except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
        return None
