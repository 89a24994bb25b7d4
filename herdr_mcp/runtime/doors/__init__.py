"""The ways into the pipeline: HTTP, stdio and the private socket."""
