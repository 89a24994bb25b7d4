"""The failure that the command line shows as one sentence."""


class UserError(Exception):
    """Something the owner can fix. The command line prints the sentence, without a traceback, and exits 1."""
