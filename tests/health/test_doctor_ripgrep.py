from tests.health.verdicts import doctor


def test_doctor_says_how_to_get_ripgrep_only_when_it_is_missing(home):
    programs = home.base / "bin"
    verdict = doctor(home, PATH=str(programs))
    assert "install ripgrep" in verdict.words("ripgrep_missing")
    assert "ripgrep_missing" not in verdict.failures
    (programs / "rg").touch(0o755)
    assert "ripgrep_missing" not in doctor(home, PATH=str(programs)).findings
