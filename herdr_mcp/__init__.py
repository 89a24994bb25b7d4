"""Let an MCP client work on its owner's computer."""

__version__ = "0.1.0"
