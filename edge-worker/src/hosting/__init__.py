"""The ports of `herdr_mcp.edge`, on the Workers runtime."""
