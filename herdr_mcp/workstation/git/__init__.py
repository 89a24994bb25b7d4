"""Reading Git state without running anything that a repository configures."""
