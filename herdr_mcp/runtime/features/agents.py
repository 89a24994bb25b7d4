"""Coding agents: starts the task tracker and registers its tools."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from herdr_mcp.agents.service import run_agents
from herdr_mcp.core.tokens import Tokens
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features import agents_conversation, agents_events, agents_tasks


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    async with run_agents(runtime.settings, runtime.view, runtime.policy) as agents:
        with closing(Tokens(runtime.settings.home)) as tokens:
            agents.revoked(tokens.revoked_ids())  # before the outbox sends what is still owed to them
        runtime.provide(agents)
        runtime.registry.on_revoked.append(agents.revoked)
        runtime.registry.on_edge_contact.append(agents.outbox.edge_contact)
        for module in (agents_tasks, agents_conversation, agents_events):
            module.register(runtime.registry, agents)
        yield
