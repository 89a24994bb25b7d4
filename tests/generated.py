"""The files that `bin/generate` writes. A test fails when one is out of date."""

import json
import tomllib

import click

from herdr_mcp.cli.main import cli
from herdr_mcp.core.settings import DEFINITIONS
from herdr_mcp.runtime.schemas import build_catalogs, schema_of
from herdr_mcp.runtime.tool import Method, declared_tools
from tests.support.home import CHECKOUT

MARK = "<!-- bin/generate writes the rest of this page. -->"
TOOLS = {tool.tool_name: tool for tool in declared_tools()}


def catalog_data():
    lines = ['"""Written by bin/generate from the classes in runtime/features. One tool a line."""', ""]
    for name, tools in build_catalogs().items():
        rows = ",\n".join(json.dumps(tool, separators=(",", ":")) for tool in tools)
        lines += [f'{name.upper()} = r"""[\n{rows}\n]"""', ""]
    lines.append("EFFECTS: dict[str, tuple[str, bool, str | None]] = {")
    lines += [f"    {name!r}: {tuple(tool.effect)!r}," for name, tool in sorted(TOOLS.items())]
    return "\n".join([*lines, "}", ""])


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def arguments(schema, *, but=None):
    def one(name, about):
        inner = about.get("items", about)
        text = f"`{name}`" + "\\*" * (name in schema.get("required", ()))
        notes = [", ".join(inner.get("enum", ())), arguments(inner) if "properties" in inner else ""]
        notes += [f"default {json.dumps(about['default'])}"] if "default" in about else []
        notes += [f"at most {about[key]}" for key in ("maximum", "maxItems") if key in about]
        return f"{text} ({'; '.join(filter(None, notes))})" if any(notes) else text

    return ", ".join(one(name, about) for name, about in schema["properties"].items() if name != but)


def scopes(tool):
    return " or ".join(filter(None, (tool.effect.scope, tool.effect.or_scope)))


def tools_page():
    def rows(tools):
        for tool in tools:
            scope = "by method" if tool["name"] == "herdr_call" else scopes(TOOLS[tool["name"]])
            yield (
                f"`{tool['name']}`",
                scope,
                tool["description"],
                arguments(tool["inputSchema"], but="idempotency_key"),
            )

    methods = [
        (
            f"`{name}`",
            scopes(model),
            " ".join(model.__doc__.split()),
            arguments(schema_of(model)),
        )
        for name, model in sorted(TOOLS.items())
        if issubclass(model, Method)
    ]
    catalogs, headings = build_catalogs(), ["Scope", "Does", "Arguments"]
    return (
        f"## Workstation tools, at `/mcp`\n\n{table(['Tool', *headings], rows(catalogs['workstation']))}\n"
        f"## Methods of `herdr_call`\n\n{table(['Method', *headings], methods)}\n"
        f"## Conversational tools, at `/agents/mcp`\n\n{table(['Tool', *headings], rows(catalogs['agents']))}"
    )


def commands(group=cli, path=()):
    """Every visible command and group, with the words that name it."""
    context = click.Context(group)
    for name in group.list_commands(context):
        if not (command := group.get_command(context, name)).hidden:
            yield (*path, name), command
            if isinstance(command, click.Group):
                yield from commands(command, (*path, name))


def cli_page():
    def row(words, command):
        context = click.Context(command)
        operands = [item.make_metavar(context) for item in command.params if isinstance(item, click.Argument)]
        options = [item for item in command.params if isinstance(item, click.Option) and not item.hidden]
        flags = [f"`{max(item.opts, key=len)}`" for item in options]
        return (
            f"`{' '.join([*words, *operands])}`",
            " ".join(command.help.split("\n\n")[0].split()),
            " ".join(flags),
        )

    runnable = (each for each in commands() if getattr(each[1], "invoke_without_command", True))
    return table(["Command", "Does", "Options"], [row(*each) for each in runnable])


def settings_page():
    def default(value):
        if value in (None, ()):
            return ""
        return f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower()}`"

    rows = [
        (f"`{key}`", f"`{item.variable}`", default(item.default), item.meaning)
        for key, item in DEFINITIONS.items()
    ]
    return table(["Key", "Variable", "Default", "Meaning"], rows)


def error_codes():
    return tomllib.loads((CHECKOUT / "tests/error_codes.toml").read_text())


def errors_page():
    def section(title, codes):
        rows = [(f"`{code}`", cause, remedy) for code, (cause, remedy) in codes.items()]
        return f"## {title}\n\n{table(['Code', 'Cause', 'What to do'], rows)}"

    return "\n".join(section(*each) for each in error_codes().items())


def page(path, render):
    return path, lambda: f"{(CHECKOUT / path).read_text().partition(MARK)[0]}{MARK}\n\n{render()}"


FILES = dict(
    [
        ("herdr_mcp/contract/catalog_data.py", catalog_data),
        page("docs/tools.md", tools_page),
        page("docs/cli.md", cli_page),
        page("docs/settings.md", settings_page),
        page("docs/errors.md", errors_page),
    ]
)

if __name__ == "__main__":
    for path, render in FILES.items():
        (CHECKOUT / path).write_text(render())
