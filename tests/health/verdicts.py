"""Reading what `status` and `doctor` print, and running a herdr-mcp that differs from this one."""

import json
import sys

LAYERS = ["herdr", "runtime", "link", "edge", "oauth", "catalog", "browser"]


class Verdict:
    def __init__(self, data):
        self.data = data
        self.layers = {layer["name"]: layer for layer in data["layers"]}
        self.findings = {each["code"]: each for layer in data["layers"] for each in layer["findings"]}
        self.failures = [code for code, each in self.findings.items() if each["severity"] == "failure"]
        self.first_failure = data["first_failure"]

    def __repr__(self):
        return "\n".join(map(str, self.data["layers"]))

    def having(self, state):
        return [name for name, layer in self.layers.items() if layer["state"] == state]

    def blames(self, layer, code):
        """The finding's words, provided that it is the only failure."""
        assert (self.first_failure, self.failures) == (layer, [code]), self
        return self.words(code)

    def mentions(self, code):
        """The finding's words, provided that nothing has failed."""
        assert self.first_failure is None, self
        return self.words(code)

    def words(self, code):
        assert code in self.findings, self
        return f"{self.findings[code]['message']} {self.findings[code]['next_step']}"


def _verdict(process):
    process.wait()
    assert process.stdout, process.stderr
    return Verdict(json.loads(process.stdout))


def status(home, *args, **env):
    return _verdict(home.start("status", *args, "--json", env=env))


def doctor(home, *args, **env):
    return _verdict(home.start("doctor", *args, "--json", env=env))


def altered(statements):
    """The argv of a herdr-mcp that runs these statements first."""
    return [sys.executable, "-c", f"{statements}\nfrom herdr_mcp.cli.main import main\nmain()"]
