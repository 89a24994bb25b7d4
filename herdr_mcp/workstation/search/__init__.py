"""Walking a tree to list or search it, in a process of its own that can be stopped at any time."""
