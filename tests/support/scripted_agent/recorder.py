"""Passes for an agent, because of its name. It shows an input box and keeps every byte that it is sent."""

import sys
from pathlib import Path

from tests.support.scripted_agent.box import Box
from tests.support.scripted_agent.terminal import Terminal

kind, recording = Path(sys.argv[0]).name, Path(sys.argv[1])
terminal = Terminal(recording)
if kind in ("claude", "codex", "pi"):
    box = Box(kind)
    terminal.draw(None, box.lines())
    recording.touch()
    while True:
        box.take(terminal.key())
        terminal.draw(None, box.lines())
terminal.draw(None, [])
recording.touch()
while True:
    terminal.key()
