"""Files, patches, Git, commands and undo."""
