"""Applying a change to files all or not at all, keeping what it replaced, and showing or undoing it."""
