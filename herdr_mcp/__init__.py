"""Let an MCP client work on its owner's computer."""

__version__ = "0.2.0"
