"""The Native Messaging host and its registration."""
