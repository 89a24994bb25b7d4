"""The outbound connection to the edge: choice of route, reconnection and forwarding."""
