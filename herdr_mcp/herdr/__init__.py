"""Herdr's socket client and the live view of workspaces, panes and agents."""
