"""Following a prompt from the keyboard to the inbox."""
