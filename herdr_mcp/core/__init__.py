"""Settings, paths, logging, databases, and the client of the runtime's private socket."""
