"""Each real agent follows the mock model through a tool call."""

import pytest

from tests.real.mock_model import Use
from tests.real.programs import ClaudeCode, Codex, Pi


@pytest.mark.parametrize(
    ("program", "read_the_readme"),
    [
        (ClaudeCode, Use("Bash", command="cat README.md")),
        (Codex, Use("exec_command", cmd="cat README.md")),
        (Pi, Use("read", path="README.md")),
    ],
    ids=["claude", "codex", "pi"],
)
def test_an_agent_runs_the_tool_that_the_model_names(home, model, program, read_the_readme):
    root = home.repository(files={"README.md": "Seven herons\n"})
    model.on("What is in the README?", read_the_readme, lambda turn: f"It says: {turn.results[-1]}")
    answer = program(home, model, trusted=[root]).ask("What is in the README?", cwd=root)
    assert answer.startswith("It says:") and "Seven herons" in answer
