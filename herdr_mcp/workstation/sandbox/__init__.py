"""Running a command confined by the operating system. `docs/sandbox.md` states the rules."""
