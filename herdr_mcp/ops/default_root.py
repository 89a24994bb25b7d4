"""The folder that a command serves when the owner names none."""

import os
from dataclasses import replace

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.roots import checkout_of, within


def with_default_root(settings: Settings) -> Settings:
    """Serve the current checkout if no root is named, but never the home folder by accident."""
    try:
        checkout = None if settings.roots else checkout_of(os.path.realpath(os.getcwd()))
    except FileNotFoundError:
        raise UserError("The current folder has been deleted. Change to another, or pass --root.") from None
    if checkout is None or within(os.path.realpath(os.path.expanduser("~")), checkout):
        return settings
    return replace(settings, roots=(checkout,))
