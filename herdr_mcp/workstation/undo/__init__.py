"""Applying a change to files all or not at all, and keeping what it replaced."""
