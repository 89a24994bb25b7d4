"""What a model needs to start work in a project, in one answer."""
