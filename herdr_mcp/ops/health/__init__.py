"""`status` and `doctor`: which layer is broken, and what to do about it."""
