"""What `doctor` and `service status` say of the services. Blocking and read-only."""

import os
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.link.status import read_link_status
from herdr_mcp.net.identity import enrolment_path
from herdr_mcp.ops.generations.in_use import runs_generation
from herdr_mcp.ops.generations.ledger import read_ledger
from herdr_mcp.ops.services.control import Services
from herdr_mcp.ops.services.definitions import EDGE
from herdr_mcp.ops.services.launcher import launcher_path

_INSTALL = "Run `herdr-mcp install`."


def service_findings(home: Path) -> Json:
    """Report the services' states and problems, for `service status` and `doctor`."""
    findings: Json = {"installed": True, "manager": None, "services": [], "problems": []}
    try:
        if (services := Services.find(home)) is None:
            return findings | {"installed": False}
        findings |= {"manager": services.manager.name, "services": services.describe()}
        findings["problems"] += _problems(home, findings["services"])
    except UserError as error:
        findings["problems"].append(_problem("services_unreadable", str(error), _INSTALL))
    return findings


def _problem(code: str, message: str, next_step: str, service: str | None = None) -> Json:
    return {"code": code, "message": message, "next_step": next_step, "service": service}


def _problems(home: Path, described: list[Json]) -> Iterator[Json]:
    active = read_ledger(home).active
    for program in (launcher_path(home), active.python):
        if not os.path.exists(program):
            yield _problem("service_program_missing", f"The services run {program}, which is gone.", _INSTALL)
    has_embedded_edge = any(each["name"] == EDGE.name for each in described)
    if has_embedded_edge == enrolment_path(home, embedded=False).exists():
        message = "This computer has changed its edge since the services were installed."
        yield _problem("services_outdated", message, _INSTALL)
    for each in described:
        name, state = each["name"], each["state"]
        if state == "missing":
            yield _problem(
                "service_missing", f"The file that defines {each['label']} is gone.", _INSTALL, name
            )
        elif state == "waiting":
            message = f"The {name} service has exited, and is waiting to be started again."
            yield _problem("service_failing", message, f"If it stays so, see `herdr-mcp logs {name}`.", name)
        elif state == "stopped" and name == "link" and read_link_status(home)["stop_reason"] == "revoked":
            step = "Pair again with `herdr-mcp worker connect`, then run `herdr-mcp service start`."
            yield _problem("service_stopped", "The Link stopped because this device is revoked.", step, name)
        elif state == "stopped":
            message = f"The {name} service is stopped."
            yield _problem("service_stopped", message, "Run `herdr-mcp service start`.", name)
        elif runs_generation(each["pid"], active) is False:
            message = f"The {name} service runs another generation than the active one."
            yield _problem("service_behind", message, f"Run `herdr-mcp service restart {name}`.", name)
