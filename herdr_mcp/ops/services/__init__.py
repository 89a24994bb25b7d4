"""Keeping the runtime and the Link running, under launchd or systemd."""
