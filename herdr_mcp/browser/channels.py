"""The three builds of the extension, and the id that Chrome gives each."""

import base64
import hashlib
import os
import re
from pathlib import Path

from herdr_mcp.core.errors import UserError

CHANNELS = ("standalone", "store", "dev")

# A public key, which only fixes the standalone copy's id. Changing it would orphan everyone's storage.
STANDALONE_KEY = (
    "MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA5vUntldNiY27bql2FsWgWGqjnbvQ+83lcNc57ZkWcKqcXTkIMMIhPt"
    "IX98Gvc88Y+ztQwd6mxZjW/mySWXMG3f1MDuBncHH09cxXc2xrotZv74+NII2RaJZfeXZaOArhcmCNQmH0PSfpfDLdqWf4H9X7"
    "a87+6IaLugB4MYY5vWKvUtJKSgOV2B0vuSB/oJRCYUnylH3grC6h9h68kJrJSgX8sFOFwK/ZeXZccaaYanqP0xL5r0YgM5Uos5"
    "gakEkIN9J0vJOLx3KWN3X+ehk/LWb9m7kEwrBHf6IrIaEhovEHZvT0a7OH886xi7RWlRMHHlQ9pzYqiFrsD5DSYhXU5QIDAQAB"
)


def _id_of(seed: bytes) -> str:
    return "".join(chr(ord("a") + int(digit, 16)) for digit in hashlib.sha256(seed).hexdigest()[:32])


STANDALONE_ID = _id_of(base64.b64decode(STANDALONE_KEY))


def unpacked_id(folder: Path) -> str:
    """Work out the id of an extension with no key, which comes from the folder that it is loaded from."""
    return _id_of(os.fsencode(folder.resolve()))


def read_extension_id(typed: str) -> str:
    """Take an extension's id from what was typed: the id itself, its origin, or its address in the store."""
    if found := re.search(r"(?:^|/)([a-p]{32})(?:$|[/?])", typed.strip()):
        return found[1]
    raise UserError(f"{typed!r} is not an extension id: that is 32 letters, shown in chrome://extensions.")
