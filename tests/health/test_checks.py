import re

from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.ops.health.checks import CHECKS, Finding, found, passed
from herdr_mcp.ops.health.verdict import LAYERS, judge


def test_every_cause_is_a_check_and_none_leads_back_to_its_symptom():
    def walk(code, path):
        assert code not in path, path
        for cause in CHECKS[code].causes:
            walk(cause, [*path, code])

    for code, check in CHECKS.items():
        assert check.layer in LAYERS and check.next_step
        walk(code, [])


@given(st.sets(st.sampled_from(sorted(CHECKS))), st.sets(st.sampled_from(list(LAYERS))))
def test_hiding_never_hides_all_failures_and_green_needs_a_pass(codes, passing):
    findings = [
        Finding(CHECKS[c].layer, CHECKS[c].severity, c, c, "step", CHECKS[c].causes) for c in sorted(codes)
    ]
    verdict = judge([*findings, *(passed(layer, "fine") for layer in sorted(passing))])
    failing = {finding.layer for finding in findings if finding.severity == "failure"}
    assert (verdict["first_failure"] is None) == (not failing)
    assert {layer["name"] for layer in verdict["layers"] if layer["ok"]} == passing - failing


def test_a_peers_words_stay_one_line_of_text_without_secrets():
    message = found("link_offline", why="\x1b[2J{x}\nBearer hmcp_0123456789abcdef").message
    assert re.fullmatch(r"[ -~]+", message) and "{x}" in message and "0123456789" not in message
