"""The files that `bin/generate` writes. A test fails when one is out of date."""

import json

from herdr_mcp.runtime.catalog.schemas import build_catalogs
from tests.support.home import CHECKOUT


def catalog_data():
    lines = ['"""Written by bin/generate from the models in runtime/catalog. One tool a line."""', ""]
    for name, tools in build_catalogs().items():
        rows = ",\n".join(json.dumps(tool, separators=(",", ":")) for tool in tools)
        lines += [f'{name.upper()} = r"""[\n{rows}\n]"""', ""]
    return "\n".join(lines)


FILES = {"herdr_mcp/contract/catalog_data.py": catalog_data}

if __name__ == "__main__":
    for path, render in FILES.items():
        (CHECKOUT / path).write_text(render())
