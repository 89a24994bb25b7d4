"""From findings to a verdict on each layer. No I/O."""

from collections.abc import Iterable, Sequence

from herdr_mcp.contract.results import Json
from herdr_mcp.ops.health.checks import Finding

# The layers in order, each with those that it depends on.
LAYERS = {
    "herdr": (),
    "runtime": (),
    "link": ("runtime",),
    "edge": ("link", "runtime"),
    "oauth": ("edge", "link", "runtime"),
    "catalog": ("runtime", "link", "edge"),
    "browser": ("runtime",),
}
_GRAVEST_FIRST = ("failure", "warning", "pass", "note")


def judge(
    findings: Iterable[Finding], *, unchecked: str = "Not checked here; `herdr-mcp doctor` does that."
) -> Json:
    """Give each layer its verdict.

    A layer's `ok` is true only if one of its checks passed, and null if nothing was shown either way.
    """
    seen = _without_repeats(sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.severity)))
    failed = {finding.code for finding in seen if finding.severity == "failure"}
    shown = [finding for finding in seen if failed.isdisjoint(finding.causes)]
    broken = [name for name in LAYERS if any(f.layer == name and f.severity == "failure" for f in shown)]
    layers = [_layer(name, seen, shown, broken, unchecked) for name in LAYERS]
    return {"ok": not broken, "first_failure": broken[0] if broken else None, "layers": layers}


def _without_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for each trouble. The Link and `doctor` often word the same one differently."""
    first: dict[object, Finding] = {}
    for finding in findings:
        is_one_trouble = finding.code and finding.layer in ("link", "catalog")
        first.setdefault(finding.code if is_one_trouble else finding, finding)
    return list(first.values())


def _layer(
    name: str, seen: Sequence[Finding], shown: Sequence[Finding], broken: Sequence[str], unchecked: str
) -> Json:
    own = [finding for finding in shown if finding.layer == name]
    severities = {finding.severity for finding in own}
    symptom = next((f for f in seen if f.layer == name and f.severity == "failure"), None)
    blocker = next((other for other in LAYERS[name] if other in broken), None)
    if name in broken:
        state, ok, detail = "failed", False, own[0].message
    elif symptom:
        culprit = next((f.layer for f in shown if f.code in symptom.causes), broken[0])
        state, ok, detail = "not_judged", None, f"Not judged until the {culprit} layer works."
    elif "pass" in severities:
        state, ok = "warning" if "warning" in severities else "ok", True
        detail = " ".join(finding.message for finding in own if finding.severity == "pass")
    elif own:
        state, ok, detail = own[0].severity, None, own[0].message
    elif blocker:
        state, ok, detail = "not_judged", None, f"Not judged until the {blocker} layer works."
    elif any(finding.code == "local_only" for finding in shown):
        state, ok, detail = "not_checked", None, "Not in use."
    elif any(finding.code == "bad_config" for finding in shown):
        state, ok, detail = "not_judged", None, "Not judged until the settings can be read."
    else:
        state, ok, detail = "not_checked", None, unchecked
    coded = [finding for finding in own if finding.code]
    return {
        "name": name,
        "ok": ok,
        "detail": detail,
        "state": state,
        "code": coded[0].code if coded else None,
        "next_step": coded[0].next_step if coded else None,
        "findings": [_row(finding) for finding in coded],
        "hidden": [finding.code for finding in seen if finding.layer == name and finding not in shown],
    }


def _row(finding: Finding) -> Json:
    return {name: getattr(finding, name) for name in ("code", "severity", "message", "next_step")}
