"""`herdr-mcp doctor`: a thorough look at each layer, which changes nothing."""

import json

import click

from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.cli.status import print_ending, print_layers, timeout_option
from herdr_mcp.contract.results import Json


@click.command("doctor", epilog="Example: herdr-mcp doctor --url https://mcp.example.com/mcp")
@click.option("--url", metavar="URL", help="The MCP URL that you gave a client, to check it too.")
@click.option("--verbose", "-v", is_flag=True, help="Add hidden symptoms, versions and recent failures.")
@click.option(
    "--report", is_flag=True, help="Print what a bug report needs, with no secret or project content."
)
@timeout_option(10)
@json_option
def command(url: str | None, verbose: bool, report: bool, timeout: float, as_json: bool) -> None:
    """Test each layer, send a probe through the edge and back, and name the first broken layer.

    It changes nothing, and exits 1 if a layer is broken.
    """
    from herdr_mcp.ops.health.doctor import diagnose

    diagnosis = diagnose(timeout, url)
    verdict = diagnosis.verdict
    if report:
        click.echo(json.dumps(diagnosis.report(), indent=None if as_json else 2))
    elif as_json:
        print_json(verdict | {"report": diagnosis.report()} if verbose else verdict)
    else:
        print_layers(verdict, notes=True)
        if verbose:
            _print_details(diagnosis.report())
        whole = "The whole chain works." if verdict["chain_verified"] else "Nothing in use is broken."
        print_ending(verdict, whole)
    raise SystemExit(0 if verdict["ok"] else 1)


def _print_details(report: Json) -> None:
    click.echo()
    click.echo(f"herdr-mcp {report['version']}, Python {report['python']}, {report['system']}")
    click.echo(f"workstation: {report['workstation_id'] or 'not enrolled'}")
    for part in ("herdr", "runtime", "link", "edge"):
        known = [f"{name}={value}" for name, value in (report[part] or {}).items() if value is not None]
        click.echo(f"{part}: {' '.join(known) or '-'}")
    if hidden := [code for layer in report["layers"] for code in layer["hidden"]]:
        click.echo(f"hidden by their causes: {', '.join(hidden)}")
    click.echo()
    rows = (
        (
            ago(report["at_ms"] - row["at_ms"]),
            row["phase"],
            row["code"],
            row["delivery_state"],
            row.get("tool"),
        )
        for row in report["recent_failures"]
    )
    print_table(("FAILED", "PHASE", "CODE", "DELIVERY", "TOOL"), rows, empty="No recent failures.")
