"""Look-alikes of the chat sites, on one loopback TLS port. They copy the markup that the adapters read."""
