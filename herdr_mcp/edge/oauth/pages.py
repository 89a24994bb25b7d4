"""The few pages that the edge shows to people. Each is one response that loads nothing else."""

import base64
import hashlib
from html import escape

from herdr_mcp.contract.callers import SCOPE_MEANINGS
from herdr_mcp.contract.results import Json
from herdr_mcp.edge.messages import NO_STORE, Refusal
from herdr_mcp.edge.ports import Response

_STYLE = """
:root { color-scheme: light dark; --page: #f4f4f1; --card: #fff; --ink: #1c1d1f; --soft: #5c6067;
  --line: #dedfda; --well: #f4f4f1; --accent: #1a6b4f; --warn: #fdf3dc }
@media (prefers-color-scheme: dark) { :root { --page: #131416; --card: #1d1f22; --ink: #ececea;
  --soft: #a3a7ae; --line: #33363b; --well: #141517; --accent: #6fd3ab; --warn: #3a3017 } }
* { box-sizing: border-box }
body { margin: 0; min-height: 100vh; display: grid; place-items: center; padding: 1rem;
  background: var(--page); color: var(--ink); font: 1rem/1.5 system-ui, sans-serif }
main { width: 100%; max-width: 33rem; min-width: 0; padding: clamp(1.25rem, 5vw, 2.25rem);
  background: var(--card); border: 1px solid var(--line); border-radius: 14px; overflow-wrap: anywhere }
header { color: var(--accent); font-weight: 600; font-size: .875rem }
h1 { margin: .25rem 0 1rem; font-size: 1.4rem; line-height: 1.3; overflow: hidden }
p { margin: 1rem 0 .5rem }
code, #code { font-family: ui-monospace, SFMono-Regular, Menlo, monospace }
.command, #code { display: block; padding: .7rem 1rem; background: var(--well);
  border: 1px solid var(--line); border-radius: 8px; user-select: all; -webkit-user-select: all }
#code { font-size: clamp(1.8rem, 10vw, 2.6rem); font-weight: 600; letter-spacing: .25em;
  text-indent: .25em; text-align: center }
hr { margin: 1rem 0; border: 0; border-top: 1px solid var(--line) }
dl { display: grid; grid-template-columns: 5rem 1fr; gap: .25rem .75rem; margin: 0; font-size: .875rem }
dt, .note, #status { color: var(--soft) }
dd { margin: 0 }
.note, .warning { font-size: .875rem }
.warning { padding: .6rem .9rem; background: var(--warn); border-radius: 8px }
#status::before { content: ""; display: inline-block; width: .55em; height: .55em; margin-right: .6em;
  border-radius: 50%; background: var(--accent) }
a { color: var(--accent) }
.over #code { opacity: .35 }
.over #status { color: var(--ink); font-weight: 600 }
"""

_SCRIPT = """
const line = document.getElementById("status");
const endings = {
  approved: "Approved. Returning to the client…",
  denied: "Denied. Returning to the client…",
  expired: "This code has expired. Connect again from the client.",
};
history.replaceState(null, "", line.dataset.wait); // a reload then keeps this code
async function poll() {
  const answer = await fetch(line.dataset.poll).then((reply) => reply.json()).catch(() => ({}));
  if (!Object.hasOwn(endings, answer.status)) return setTimeout(poll, 1500);
  line.textContent = endings[answer.status];
  document.body.className = "over";
  if (!answer.redirect_to) return;
  // A browser may want a click before it opens an app.
  const link = Object.assign(document.createElement("a"), { href: answer.redirect_to, text: "Continue" });
  line.append(" ", link);
  location.replace(answer.redirect_to);
}
poll();
"""


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _page(title: str, body: str, *, status: int = 200, head: str = "") -> Response:
    html = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="robots" content="noindex"><title>{title} · herdr-mcp</title>'
        f"<style>{_STYLE}</style>{head}</head><body><main><header>herdr-mcp</header>{body}</main></body></html>"
    )
    # No form-action: browsers apply it to every later hop, and clients redirect onward to their apps.
    policy = (
        f"default-src 'none'; style-src {_hash_source(_STYLE)}; script-src {_hash_source(_SCRIPT)};"
        " connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    headers = {
        "content-type": "text/html; charset=utf-8",
        "content-security-policy": policy,
        "x-frame-options": "DENY",
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
    }
    return Response(status, html, headers | NO_STORE)


def _terms(facts: dict[str, str]) -> str:
    rows = "".join(f"<dt>{escape(term)}</dt><dd>{escape(fact)}</dd>" for term, fact in facts.items())
    return f"<dl>{rows}</dl>"


def approval_page(about: Json, user_code: str, *, poll_url: str, wait_url: str) -> Response:
    """Draw the page with the six digits. `about` is `Approval.describe`."""
    host = about["client_host"]
    facts = {
        "Identity": f"Published by {host}" if host else "Not verified: the client chose its own name",
        "Returns to": about["redirect_host"],
    }
    scopes = {scope: SCOPE_MEANINGS[scope] for scope in about["default_scopes"]}
    warning = (
        '<p class="warning">Access goes to a program on the computer that shows this page, and any program'
        " there could use this name.</p>"
    )
    body = f"""
<h1>Connect <bdi>{escape(about["client_name"])}</bdi> to your computer?</h1>
<p>On your computer, run</p>
<code class="command">herdr-mcp connector approve</code>
<p>and type this code there, or where <code>herdr-mcp up</code> is running:</p>
<div id="code">{escape(user_code)}</div>
<p id="status" role="status" data-poll="{escape(poll_url)}" data-wait="{escape(wait_url)}"
>Waiting for your approval. The code lasts ten minutes.</p>
<hr>{_terms(facts)}
{warning if about["redirect_is_local"] else ""}
<hr><p class="note">You choose there how much it may do. At most, it can:</p>
{_terms(scopes)}
<p class="note">If you did not start this yourself, close this page.</p>
<script>{_SCRIPT}</script>"""
    refresh = f'<noscript><meta http-equiv="refresh" content="3; url={escape(wait_url)}"></noscript>'
    return _page("Approve a connector", body, head=refresh)


def error_page(refusal: Refusal) -> Response:
    body = (
        f"<h1>This connection can't go on</h1><p>{escape(refusal.message)}</p>"
        f'<p class="note">Nothing was granted. Error: <code>{escape(refusal.code)}</code></p>'
    )
    response = _page("Not connected", body, status=refusal.status)
    response.headers |= refusal.headers
    return response


def front_page(issuer: str) -> Response:
    body = (
        "<h1>This edge is running</h1><p>Give your MCP client this address, and choose OAuth:</p>"
        f'<code class="command">{escape(issuer)}/mcp</code>'
    )
    return _page("Edge", body)


def pairing_page(address: str) -> Response:
    body = (
        "<h1>Add a computer</h1><p>On that computer, run this and type the pairing code:</p>"
        f'<code class="command">herdr-mcp worker connect {escape(address)}</code>'
    )
    return _page("Add a computer", body)
