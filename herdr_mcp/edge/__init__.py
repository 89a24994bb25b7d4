"""OAuth, devices, the public MCP endpoint and the call relay. Its host hands in all I/O."""
