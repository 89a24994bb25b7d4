"""Roots, secrets and the other gates: what this caller may touch."""
