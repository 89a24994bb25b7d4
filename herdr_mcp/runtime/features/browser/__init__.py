"""The browser extension's door: a Unix socket that only the native host opens."""

from herdr_mcp.runtime.features.browser.door import start

__all__ = ["start"]
