"""A program that passes for Claude Code, Codex or pi, and does what its prompt spells out."""
