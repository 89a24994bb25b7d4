"""Prints what a release offers to programs, as JSON. It runs in this release and in the first one."""

import asyncio
import json

import click

from herdr_mcp.cli.main import cli
from herdr_mcp.contract.catalog import CONTRACT_EPOCH, PUBLIC_EPOCH, public_tools
from herdr_mcp.contract.effects import effect_of
from herdr_mcp.contract.events import EVENTS
from herdr_mcp.core.settings import DEFINITIONS, load_settings
from herdr_mcp.runtime.server import run_runtime


def arguments(schema, definitions=None, prefix=""):
    """Yields each argument, however deep, with its dotted name and what it accepts."""
    definitions = schema.get("$defs", {}) if definitions is None else definitions

    def resolved(part):
        part = part | next(iter(part.get("anyOf", ())), {})
        return part | definitions.get(part.get("$ref", "").rpartition("/")[2], {})

    for name, about in schema.get("properties", {}).items():
        about = resolved(about)
        inner = resolved(about.get("items", about))
        limits = {key: about.get(key) for key in ("type", "default", "maximum", "maxItems", "maxLength")}
        yield (
            prefix + name,
            limits | {"choices": inner.get("enum"), "required": name in schema.get("required", ())},
        )
        yield from arguments(inner, definitions, f"{prefix}{name}.")


def commands(command, words="herdr-mcp"):
    """Yields each command, hidden or not, with its flags and operands."""
    parameters = {}
    for position, item in enumerate(command.params):
        about = {
            "type": "flag" if getattr(item, "is_flag", False) else "value",
            "repeats": item.multiple or item.nargs == -1,
            "choices": getattr(item.type, "choices", None),
            "required": item.required,
        }
        names = (
            [f"operand {position}"] if isinstance(item, click.Argument) else item.opts + item.secondary_opts
        )
        parameters |= dict.fromkeys(names, about)
    yield words, parameters
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{words} {name}")


async def surface():
    async with run_runtime(load_settings(), http=False) as running:
        registry = running.runtime.registry
    listed = public_tools("workstation") + public_tools("agents")
    checked = {
        name: entry.model.model_json_schema() for name, entry in (registry.tools | registry.methods).items()
    }
    return {
        "listed tools": {tool["name"]: dict(arguments(tool["inputSchema"])) for tool in listed},
        "accepted arguments": {name: dict(arguments(schema)) for name, schema in checked.items()},
        "events": {event["name"]: dict(arguments(event["inputSchema"])) for event in EVENTS},
        "commands": dict(commands(cli)),
        "constants": {
            "epochs": [CONTRACT_EPOCH, PUBLIC_EPOCH],
            **{key: [item.variable, item.default] for key, item in DEFINITIONS.items()},
            **{name: effect_of(name, {}).scope for name in registry.tools},
            **{name: effect_of("herdr_call", {"method": name}).scope for name in registry.methods},
        },
    }


print(json.dumps(asyncio.run(surface())))
