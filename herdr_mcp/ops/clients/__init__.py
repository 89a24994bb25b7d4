"""`connect`: setting up MCP clients to use this computer."""
