"""What `doctor` and the status commands say about the browser's side. Blocking, and it changes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.browser.browsers import BROWSERS, host_folder, manifest_path, user_data_dir
from herdr_mcp.browser.channels import STANDALONE_ID
from herdr_mcp.browser.copies import standalone_path, standalone_status
from herdr_mcp.browser.registration import Registration, launcher_path, load_registration, read_json
from herdr_mcp.contract.results import Json

_INSTALL = "Run `herdr-mcp native-host install`."


def _problem(code: str, message: str, next_step: str) -> Json:
    return {"code": code, "message": message, "next_step": next_step}


def host_status(home: Path) -> Json:
    """Report how the native host is registered. `problems` holds `{code, message, next_step}`.

    This is quick: it reads only our own small files.
    """
    registration = load_registration(home)
    if registration is None:
        missing = _problem("native_host_missing", "The native host isn't registered.", _INSTALL)
        return {"installed": False, "channel": None, "manifests": [], "problems": [missing]}
    manifests = [manifest_path(Path(folder)) for folder in registration.folders if os.path.isdir(folder)]
    return {
        "installed": True,
        "channel": registration.channel,
        "extension_id": registration.extension_id,
        "launcher": str(launcher_path(home)),
        "manifests": list(map(str, manifests)),
        "problems": list(_host_problems(home, registration, manifests)),
    }


def _host_problems(home: Path, registration: Registration, manifests: list[Path]) -> Iterator[Json]:
    for program in (str(launcher_path(home)), registration.python):
        if not os.access(program, os.X_OK):
            yield _problem("native_host_missing", f"The native host's program, {program}, is gone.", _INSTALL)
    if not manifests:
        yield _problem("native_host_missing", "No browser has the native host's manifest.", _INSTALL)
    for path in manifests:
        manifest = read_json(path)
        if manifest is None:
            yield _problem("native_host_missing", f"{path} is missing or damaged.", _INSTALL)
        elif manifest.get("path") != str(launcher_path(home)):
            step = "Run `herdr-mcp native-host install --force`."
            yield _problem("native_host_missing", f"{path} leads to another program.", step)
        elif manifest.get("allowed_origins") != [registration.origin]:
            message = f"{path} doesn't allow the {registration.channel} extension, {registration.origin}."
            yield _problem("native_host_origin_mismatch", message, _INSTALL)


def _loaded_from(profile: Path) -> str | None:
    """Return the folder that a profile loads our extension from. No other preference is looked at."""
    for name in ("Secure Preferences", "Preferences"):
        entry: object = read_json(profile / name)
        for key in ("extensions", "settings", STANDALONE_ID, "path"):
            entry = entry.get(key) if isinstance(entry, dict) else None
        if isinstance(entry, str):
            return entry
    return None


def standalone_findings(home: Path) -> Json:
    """Describe the copy on disk, and where each browser profile has loaded an extension with its id from."""
    registration, expected = load_registration(home), standalone_path(home)
    registered = map(Path, registration.folders if registration else ())
    profiles = [
        {"user_data_dir": str(folder), "profile": preferences.parent.name, "path": path}
        | {"drifted": os.path.realpath(path) != os.path.realpath(expected)}
        for folder in dict.fromkeys([*map(user_data_dir, BROWSERS), *registered])
        for preferences in sorted(folder.glob("*/Preferences"))
        if (path := _loaded_from(preferences.parent))
    ]
    drift = {"profiles": profiles, "drift_count": sum(bool(profile["drifted"]) for profile in profiles)}
    return standalone_status(home) | {"expected_path": str(expected)} | drift


def browser_findings(home: Path) -> Json:
    """Report on the native host and the standalone extension together.

    `in_use` is False for someone who never set the extension up; there are then no `problems`.
    """
    host, standalone = host_status(home), standalone_findings(home)
    in_use = bool(host["installed"] or standalone["installed"] or standalone["profiles"])
    problems = [*host["problems"], *_standalone_problems(host, standalone)] if in_use else []
    return {"in_use": in_use, "problems": problems, "native_host": host, "standalone_extension": standalone}


def _standalone_problems(host: Json, standalone: Json) -> Iterator[Json]:
    for found in standalone["profiles"]:
        where = f"Profile {found['profile']} in {found['user_data_dir']}"
        if found["drifted"]:
            step = f"In chrome://extensions, choose Load unpacked and pick {standalone['expected_path']}."
            yield _problem(
                "standalone_path_drift", f"{where} loads the extension from {found['path']}.", step
            )
        if host["channel"] not in (None, "standalone"):
            message = f"{where} has the standalone extension, but the host is for the {host['channel']} one."
            step = "Run `herdr-mcp native-host use standalone`, or remove that extension."
            yield _problem("native_host_origin_mismatch", message, step)
        elif host["installed"] and not _has_host(Path(found["user_data_dir"]), host["manifests"]):
            yield _problem("native_host_missing", f"{where} has the extension but not the host.", _INSTALL)
    if host["channel"] == "standalone" and not standalone["current"]:
        what = "is not this release's" if standalone["installed"] else "is not installed"
        step = "Run `herdr-mcp extension standalone install`, then reload it in chrome://extensions."
        yield _problem("standalone_outdated", f"The standalone extension {what}.", step)


def _has_host(folder: Path, manifests: list[str]) -> bool:
    looked_in = next((host_folder(name) for name in BROWSERS if user_data_dir(name) == folder), folder)
    return str(manifest_path(looked_in)) in manifests
