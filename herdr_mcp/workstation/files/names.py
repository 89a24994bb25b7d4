"""The spelling of file names, for the search package."""

from herdr_mcp.policy.names import show_name

__all__ = ["show_name"]
