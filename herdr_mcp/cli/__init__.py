"""Arguments in, text or JSON out. Each command imports what it needs when it runs."""
