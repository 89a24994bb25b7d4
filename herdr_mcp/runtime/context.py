"""What a feature is handed when it starts."""

import asyncio
from dataclasses import dataclass, field
from typing import TypeVar, cast

from herdr_mcp.contract.frames import RuntimeInfo
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy
from herdr_mcp.runtime.pipeline import Pipeline
from herdr_mcp.runtime.registry import Registry

T = TypeVar("T")


@dataclass
class Runtime:
    """The parts of a running runtime, and the services that its features offer one another."""

    settings: Settings
    info: RuntimeInfo
    view: LiveView
    policy: Policy
    registry: Registry
    pipeline: Pipeline
    audit: AuditLog
    started: asyncio.Event = field(default_factory=asyncio.Event)  # set once every feature has registered
    _services: dict[type, object] = field(default_factory=dict)

    def provide(self, service: object) -> None:
        """Offer an object to other features, by its type."""
        self._services[type(service)] = service

    def require(self, kind: type[T]) -> T:
        """Return another feature's service. Ask when a call needs it, so starting order doesn't matter."""
        return cast(T, self._services[kind])
