"""Everything that herdr-mcp itself asks of Herdr, as typed methods. Herdr's method names are only here.

Each raises a `HerdrError`, and none retries. A client's own request, through `herdr_call`, goes straight to
`HerdrClient` instead.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal

from herdr_mcp.contract.results import Json
from herdr_mcp.herdr.client import DEFAULT_TIMEOUT_S, Connection, HerdrClient, HerdrNoAnswer, HerdrRefusal
from herdr_mcp.herdr.records import Pane, Processes, parse_pane, parse_processes

Listing = Literal["workspaces", "tabs", "panes", "agents"]
LIST_METHODS: dict[Listing, str] = {
    "workspaces": "workspace.list",
    "tabs": "tab.list",
    "panes": "pane.list",
    "agents": "agent.list",
}


class Herdr:
    """The running Herdr."""

    def __init__(self, client: HerdrClient, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        self._client = client
        self._timeout_s = timeout_s

    def within(self, seconds: float) -> "Herdr":
        """Return the same Herdr, with less patience for each answer."""
        return Herdr(self._client, min(seconds, self._timeout_s))

    async def snapshot(self) -> Json:
        """Read all workspaces, tabs, panes and agents at once, for `parse_snapshot`."""
        snapshot = _object(await self._call("session.snapshot"), "snapshot")
        if not isinstance(snapshot.get("panes"), list):
            raise HerdrNoAnswer("herdr_bad_reply", "It lists no panes.")
        return snapshot

    async def listing(self, of: Listing) -> list[Json]:
        """Read one of a snapshot's lists by itself."""
        found = (await self._call(LIST_METHODS[of])).get(of)
        if not isinstance(found, list):
            raise HerdrNoAnswer("herdr_bad_reply", f"Herdr listed no {of}.")
        return found

    def subscribe(
        self, subscriptions: Sequence[Json]
    ) -> AbstractAsyncContextManager[tuple[Json, Connection]]:
        """Open a connection on which the chosen events arrive."""
        return self._client.request("events.subscribe", {"subscriptions": subscriptions})

    async def agent(self, pane_id: str) -> Pane | None:
        """Ask for the agent in a pane as it is now. None if there is none."""
        try:
            return parse_pane(_object(await self._call("agent.get", target=pane_id), "agent"))
        except HerdrRefusal as refusal:
            if refusal.code == "agent_not_found":
                return None
            raise

    async def processes(self, pane_id: str) -> Processes:
        """Ask what runs in a pane."""
        return parse_processes(
            _object(await self._call("pane.process_info", pane_id=pane_id), "process_info")
        )

    async def screen(self, pane_id: str) -> str:
        """Read a pane's screen as plain text.

        `detection` is the one source that neither scrolls an agent nor follows the owner's scrolling.
        """
        return _text(await self._call("pane.read", pane_id=pane_id, source="detection"))

    async def styled_screen(self, pane_id: str) -> str:
        """Read what the owner sees of a pane, with the escape codes of its colours and styles."""
        return _text(
            await self._call("pane.read", pane_id=pane_id, source="visible", format="ansi", strip_ansi=False)
        )

    async def open_workspace(self, label: str, cwd: str) -> Pane:
        """Open a workspace in the background, and return its one pane."""
        return _opened(await self._call("workspace.create", label=label, cwd=cwd, focus=False))

    async def open_tab(self, workspace_id: str, cwd: str, label: str | None = None) -> Pane:
        """Open a tab in the background, and return its one pane."""
        named = {"label": label} if label else {}
        return _opened(
            await self._call("tab.create", workspace_id=workspace_id, cwd=cwd, focus=False, **named)
        )

    async def close_tab(self, tab_id: str) -> None:
        await self._call("tab.close", tab_id=tab_id)

    async def close_pane(self, pane_id: str) -> None:
        await self._call("pane.close", pane_id=pane_id)

    async def start_agent(
        self, pane_id: str, kind: str, arguments: Sequence[str], *, name: str, seconds: float
    ) -> None:
        """Type an agent's command line into a pane's shell. It returns long before the agent is ready."""
        await self._call(
            "agent.start",
            name=name,
            kind=kind,
            pane_id=pane_id,
            args=arguments,
            timeout_ms=int(seconds * 1000),
        )

    async def prompt_agent(self, pane_id: str, text: str) -> None:
        """Paste a prompt. Herdr presses Enter 300 ms later, whatever the screen shows by then."""
        await self._call("agent.prompt", target=pane_id, text=text)

    async def press(self, pane_id: str, *keys: str) -> None:
        """Press keys in one burst. Herdr refuses unless the pane's agent is in the foreground."""
        await self._call("agent.send_keys", target=pane_id, keys=keys)

    async def paste(self, pane_id: str, text: str) -> None:
        """Paste text, with no Enter, into whatever runs in a pane. That may be a bare shell."""
        await self._call("pane.send_input", pane_id=pane_id, text=text)

    async def type(self, pane_id: str, text: str) -> None:
        """Send text as if it were typed, and not pasted, to whatever runs in a pane."""
        await self._call("pane.send_text", pane_id=pane_id, text=text)

    async def enter_line(self, pane_id: str, line: str) -> None:
        """Paste a line and press Enter, into whatever runs in a pane."""
        await self._call("pane.send_input", pane_id=pane_id, text=line, keys=["enter"])

    async def _call(self, method: str, **params: object) -> Json:
        return await self._client.call(method, params, timeout=self._timeout_s)


def _object(result: Json, key: str) -> Json:
    value = result.get(key)
    return value if isinstance(value, dict) else {}


def _text(result: Json) -> str:
    text = _object(result, "read").get("text")
    return text if isinstance(text, str) else ""


def _opened(result: Json) -> Pane:
    pane = parse_pane(_object(result, "root_pane"))
    if not pane.pane_id or not pane.terminal_id:
        raise HerdrNoAnswer("herdr_bad_reply", "Herdr opened a tab, but didn't say which.")
    return pane
