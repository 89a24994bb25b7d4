"""Running commands: a keeper process owns them and stores their output; the runtime reads it."""
