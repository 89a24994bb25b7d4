"""A stand-in for the `herdr` program. tests/herdr/test_herdr_itself.py holds it to the real one."""

INERT = "HERDR_STANDIN_INERT"  # in a new pane's `env`: start no shell
