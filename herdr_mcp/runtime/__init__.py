"""The call pipeline, its journal, and its doors."""
