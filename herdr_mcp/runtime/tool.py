"""How a tool is declared: one class holds its name, scope, description, arguments and handler.

The docstring is the description that clients see, the fields are the arguments, and `run` is the
handler. A class with a `tool_name` in any module of `features` is served. `bin/generate` writes what
the edge needs to know of it into `contract/catalog_data.py`.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from herdr_mcp.contract.effects import Effect
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.runtime import features

if TYPE_CHECKING:
    from herdr_mcp.runtime.context import Runtime

_LISTED_FIRST = "herdr_inspect"  # the tool to start with


class Arguments(BaseModel):
    """A set of named arguments. An unknown one is refused, so that a misspelling can't pass unseen."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Tool(Arguments):
    """A tool that clients can list and call."""

    tool_name: ClassVar[str]
    tool_title: ClassVar[str]
    status_lines: ClassVar[tuple[str, str] | None] = None  # what ChatGPT shows during a call, and after it
    client_hints: ClassVar[Json] = {}  # further entries of the listing's `_meta`
    effect: ClassVar[Effect]
    catalog: ClassVar[str | None] = "workstation"  # or "agents"; None is not listed
    open_world: ClassVar[bool] = False  # it can reach beyond this computer's served roots

    async def run(self, call: Call, runtime: "Runtime") -> Json:
        """Do the work, and return the result's fields (`ok: true` is added) or raise `ToolError`.

        A read is cancelled when its caller leaves. A change never is, and must call `call.acting()`
        before it acts. Blocking work belongs in a thread.
        """
        raise NotImplementedError


class ChangingTool(Tool):
    """A tool that changes something, which the journal runs at most once for each key."""

    idempotency_key: str | None = Field(
        None, max_length=256, description="New for each change; reuse it only to resend the same call"
    )


class Method(Tool):
    """A `herdr_mcp.*` method of `herdr_call`, and of `herdr_inspect` if it changes nothing.

    What `run` returns goes under `result`.
    """

    catalog = None


def declared_tools() -> list[type[Tool]]:
    """Find every tool and method that the modules of `features` declare, in the order they are listed."""
    names = [module.name for module in pkgutil.iter_modules(features.__path__)]
    found = []
    for name in sorted(names, key=lambda name: name != _LISTED_FIRST):
        module = importlib.import_module(f"{features.__name__}.{name}")
        for value in vars(module).values():
            is_tool = isinstance(value, type) and issubclass(value, Tool) and "tool_name" in vars(value)
            if is_tool and value.__module__ == module.__name__:
                found.append(value)
    return found
