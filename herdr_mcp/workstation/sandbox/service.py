"""Turning a planned command into a confined one, and keeping up what confined commands need."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from herdr_mcp.contract.callers import Caller, owner
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.gates import Policy
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import Root, checkout_of, within
from herdr_mcp.workstation.commands import following, output
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import CommandSession
from herdr_mcp.workstation.commands.sessions import CommandSessions
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.sandbox import redirects, repositories, surroundings
from herdr_mcp.workstation.sandbox.availability import Problem
from herdr_mcp.workstation.sandbox.cells import RootsChangedError
from herdr_mcp.workstation.sandbox.enclosures import Entrance, LinuxEnclosure, MacEnclosure
from herdr_mcp.workstation.sandbox.hints import hint_for
from herdr_mcp.workstation.sandbox.hosts import DEFAULT_HOSTS, HostList
from herdr_mcp.workstation.sandbox.policy import SandboxPolicy
from herdr_mcp.workstation.sandbox.private import PrivateFolder, remembered_callers
from herdr_mcp.workstation.sandbox.proxy import Proxy
from herdr_mcp.workstation.sandbox.survey import Surveyor, is_in

_ATTEMPTS = 3
_MAX_BLOCKED_HOSTS = 20
_HINT_BYTES = 8 * 1024
_FORWARD_EVERY_S = 0.5
_END_WITHIN_S = 15.0


class HostRequests(Protocol):
    """Where a refused host is put to the owner."""

    async def ask_for_host(self, caller: Caller, host: str) -> None: ...
    async def approved_hosts(self, connector_id: str) -> list[str]: ...


class Sandbox:
    def __init__(
        self,
        settings: Settings,
        policy: Policy,
        sessions: CommandSessions,
        requests: HostRequests,
        pane_folders: Callable[[], Iterable[str]],
    ) -> None:
        self._settings = settings
        self._policy = policy
        self.surveyor = Surveyor(settings, policy.secrets)
        self._sessions = sessions
        self._requests = requests
        self._pane_folders = pane_folders
        self._folder = Path(os.path.realpath(settings.home), redirects.FOLDER)
        self._enclosures: dict[str, LinuxEnclosure | MacEnclosure] = {}
        self._callers: dict[str, Caller] = {}
        self._pinned: dict[str, tuple[str, ...]] = {}
        self._turn = asyncio.Lock()
        self._forwarding: asyncio.Task[None] | None = None

    async def confine(self, caller: Caller, plan: Plan, session_id: str) -> Plan:
        """Return the plan as it runs in this caller's sandbox, or raise `sandbox_unavailable`."""
        await self.end_narrowed([caller])
        roots = self._roots_of(caller, plan.folder)
        outside = await self._sessions.environment()
        async with self._turn:
            try:
                enclosure = await self._enclosure(caller.id)
                with os_errors(show_name(str(self._folder))):
                    enclosure.private.make()
                    if self._callers.get(caller.id) != caller:
                        enclosure.private.remember(caller)
                        self._callers[caller.id] = caller
                    policy, entrance = await self._enter(caller.id, roots, outside)
                    git_config = await self._git_config(enclosure.private, policy, entrance, plan.folder)
            except UserError as error:
                raise Problem(str(error), "The owner can correct that.").error() from None
        self._keep_forwarding()
        environment = _variables(entrance, session_id) | {"GIT_CONFIG_SYSTEM": git_config}
        return replace(
            plan,
            steps=[[*entrance.wrapper, *argv] for argv in plan.steps],
            environment=surroundings.passed_variables(outside, self._settings.sandbox_env) | environment,
            cell=entrance.cell,
            notes=plan.notes | {"sandboxed": True},
        )

    async def resume(self) -> None:
        """Take up what an earlier runtime left running."""
        async with self._turn:
            for caller in await asyncio.to_thread(list, remembered_callers(self._folder)):
                self._callers.setdefault(caller.id, caller)
                enclosure = await self._enclosure(caller.id)
                with suppress(UserError):  # the next command reports a bad setting
                    await enclosure.resume((await self._hosts(caller.id)).loopback_ports)
        self._keep_forwarding()

    async def end(self, chosen: Callable[[str], bool]) -> None:
        """End all that runs in these connectors' sandboxes, even a daemon that no session knows of."""
        async with self._turn:
            for connector_id, enclosure in self._enclosures.items():
                if chosen(connector_id):
                    await enclosure.end()
            # On macOS nothing holds a sandbox's processes together, so they end with their sessions.
            theirs = (one for one in self._live() if chosen(one.fields["connector_id"]))
            await asyncio.gather(*(following.kill(one, _END_WITHIN_S) for one in theirs))

    async def end_holders_of(self, removed: list[str]) -> None:
        """End each sandbox that may have one of these former roots, since a mount can't be taken back."""

        def may_hold(connector_id: str) -> bool:
            caller = self._callers.get(connector_id)
            limits = self._policy.roots.limits_of(caller) if caller else None
            return limits is None or any(
                is_in(root, limits) or any(within(limit, root) for limit in limits) for root in removed
            )

        await self.end(may_hold)

    async def end_narrowed(self, callers: list[Caller]) -> None:
        """End the sandbox of each of these that has lost a root, or may no longer run commands."""
        if narrowed := {caller.id for caller in callers if self._is_narrowed(caller)}:
            await self.end(narrowed.__contains__)

    def _is_narrowed(self, caller: Caller) -> bool:
        if (earlier := self._callers.get(caller.id)) is None:
            return False
        if caller.scopes.isdisjoint({"sandbox", "exec"}):
            return True
        if earlier.roots == caller.roots:
            return False
        kept = [root.path for root in self._policy.roots.of(caller)]
        return not all(is_in(root.path, kept) for root in self._policy.roots.of(earlier))

    async def details(self, session: CommandSession) -> Json:
        """Give what a result says about a confined command: blocked hosts, forwarded ports and a hint."""
        blocked = session.fields.get("blocked_hosts", [])
        details: Json = {"blocked_hosts": blocked} if blocked else {}
        enclosure = self._enclosures.get(session.fields["connector_id"])
        if session.kept and enclosure and (ports := await enclosure.forward_servers()):
            details["ports"] = [
                {"port": inside, "owner_url": f"http://localhost:{outside}/"}
                for inside, outside in ports.items()
            ]
        if session.exit_code or blocked:
            printed = await asyncio.to_thread(output.excerpt, session.store, _HINT_BYTES)
            if hint := hint_for(printed["output"], blocked, owners_home=self.surveyor.home):
                details["hint"] = hint
        return details

    def close(self) -> None:
        if self._forwarding:
            self._forwarding.cancel()
        for enclosure in self._enclosures.values():
            enclosure.close()

    def _roots_of(self, caller: Caller, folder: str) -> list[Root]:
        roots = [root for root in self._policy.roots.of(caller) if not within(self.surveyor.home, root.path)]
        paths = [root.path for root in roots]
        if not is_in(folder, paths):
            message = "The sandbox hides the home folder, so it can't run in a root that holds it."
            raise Problem(message, "The owner can serve the project: `herdr-mcp root add DIR`.").error()
        for path in map(os.path.realpath, self._settings.write_roots):
            is_allowed = self._policy.roots.owner_allows_changes(path)
            if is_allowed and path not in paths and is_in(path, paths) and os.path.isdir(path):
                roots.append(Root(path, "named", writable=True))
        return roots

    async def _enclosure(self, connector_id: str) -> LinuxEnclosure | MacEnclosure:
        if connector_id not in self._enclosures:
            kind = MacEnclosure if sys.platform == "darwin" else LinuxEnclosure
            hosts, on_refused = partial(self._hosts, connector_id), partial(self._on_refused, connector_id)
            self._enclosures[connector_id] = await asyncio.to_thread(
                kind,
                PrivateFolder(self._folder, connector_id),
                Proxy(self._settings, hosts, on_refused),
                {self._settings.port, self._settings.edge_port},
            )
        return self._enclosures[connector_id]

    async def _enter(
        self, connector_id: str, roots: list[Root], outside: Mapping[str, str]
    ) -> tuple[SandboxPolicy, Entrance]:
        enclosure = await self._enclosure(connector_id)
        loopback_ports = (await self._hosts(connector_id)).loopback_ports
        sessions = {session.id for session in self._live(connector_id)}
        named = [root.path for root in self._policy.roots.of(owner("cli")) if root.kind == "named"]
        for _ in range(_ATTEMPTS):
            served = self._served_folders()
            policy = await self.surveyor.policy(roots, served, named, enclosure.private, outside)
            # Before mounting: a command that is running, whoever's, could swap a folder for a symlink.
            self._pinned[connector_id] = policy.pinned
            pinned = sorted({path for paths in self._pinned.values() for path in paths})
            for each in self._enclosures.values():
                await each.pin(pinned)
            try:
                return policy, await enclosure.enter(policy, loopback_ports, sessions)
            except RootsChangedError:
                continue
        message = "Secret or protected files kept changing while the sandbox started. Nothing ran."
        raise ToolError("sandbox_unavailable", message, hint="Try again.", retryable=True)

    def _served_folders(self) -> list[str]:
        """List every connector's roots, and the folders from which roots are worked out."""
        roots = (root.path for root in self._policy.roots.of(owner("cli")))
        return [*roots, *self._settings.write_roots, *self._pane_folders()]

    async def _git_config(
        self, private: PrivateFolder, policy: SandboxPolicy, entrance: Entrance, folder: str
    ) -> str:
        """Write Git's settings for a command in this folder, and return their path inside."""
        hidden = [
            os.path.relpath(item.path, checkout)
            for item in policy.hidden
            if (checkout := checkout_of(os.path.dirname(item.path)))
        ]
        settings = await self.surveyor.git_settings.of_owner(checkout_of(folder) or "/")
        ignore_file = f"{entrance.files}/{private.file(repositories.ignore_rules(settings, hidden))}"
        attributes_file = f"{entrance.files}/{private.file(repositories.attributes(hidden))}"
        config = repositories.sandbox_config(
            settings, ignore_file=ignore_file, attributes_file=attributes_file
        )
        return f"{entrance.files}/{private.file(config)}"

    async def _hosts(self, connector_id: str) -> HostList:
        approved = await self._requests.approved_hosts(connector_id)
        return HostList((*DEFAULT_HOSTS, *self._settings.sandbox_hosts, *approved))

    def _live(self, connector_id: str | None = None) -> list[CommandSession]:
        confined = (one for one in self._sessions.all() if one.kept and one.fields.get("sandboxed"))
        return [one for one in confined if connector_id in (None, one.fields["connector_id"])]

    async def _on_refused(self, connector_id: str, host: str, session_id: str | None) -> None:
        """Tell the command that asked, or if its program didn't say which that is, each that may have."""
        live = self._live(connector_id)
        for session in [one for one in live if one.id == session_id] or live:
            blocked = session.fields.get("blocked_hosts", [])
            if host not in blocked and len(blocked) < _MAX_BLOCKED_HOSTS:
                await session.note({"blocked_hosts": [*blocked, host]})
        await self._requests.ask_for_host(self._callers[connector_id], host)

    def _keep_forwarding(self) -> None:
        if self._forwarding is None or self._forwarding.done():
            self._forwarding = asyncio.create_task(self._forward_while_needed())

    async def _forward_while_needed(self) -> None:
        is_needed = True
        while is_needed:
            await asyncio.sleep(_FORWARD_EVERY_S)
            is_needed = bool(self._live())
            for enclosure in list(self._enclosures.values()):
                is_needed |= bool(await enclosure.forward_servers())


def _variables(entrance: Entrance, session_id: str) -> dict[str, str]:
    proxy = f"http://{session_id}:x@127.0.0.1:{entrance.proxy_port}"  # the name tells whose request it is
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy) | {"NO_PROXY": "localhost,127.0.0.1,::1"}
    java = (
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={entrance.proxy_port}"
        for scheme in ("http", "https")
    )
    return {
        "HOME": entrance.home,
        "TMPDIR": entrance.tmp,
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        # These read neither HOME nor the variables above unless they are told to.
        "YARN_HTTPS_PROXY": proxy,
        **dict.fromkeys(("MAVEN_OPTS", "GRADLE_OPTS"), " ".join((*java, f"-Duser.home={entrance.home}"))),
    }
