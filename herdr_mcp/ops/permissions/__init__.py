"""File access under macOS privacy protection."""
