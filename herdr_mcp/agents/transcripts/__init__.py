"""What an agent wrote down. Each kind's file says where its sessions are and what its records mean."""

from herdr_mcp.agents.transcripts import claude, codex, pi
from herdr_mcp.agents.transcripts.entries import Format

FORMATS: dict[str, Format] = {"claude": claude.FORMAT, "codex": codex.FORMAT, "pi": pi.FORMAT}
