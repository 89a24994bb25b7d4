"""The search process: one line of JSON in, one out, until its input closes."""

import json
import os
import sys

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.search.deadline import OutOfTime, time_limit
from herdr_mcp.workstation.search.listing import Listing, list_folder
from herdr_mcp.workstation.search.matching import Search, search
from herdr_mcp.workstation.search.tree import Tree


def main(settings_folder: str) -> None:
    tree = Tree(Secrets(settings_folder))

    def answer(kind: str, seconds: float, request: Json) -> Json:
        try:
            with time_limit(seconds), os_errors(show_name(request["path"])):
                if kind == "Listing":
                    return {"result": list_folder(Listing(**request), tree)}
                return {"result": search(Search(**request), tree)}
        except ToolError as error:
            return {"error": error.payload()}
        except OutOfTime:
            return {"error": ToolError("timeout", "The search ran out of time.").payload()}

    for line in sys.stdin:
        try:
            print(json.dumps(answer(*json.loads(line))), flush=True)
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
