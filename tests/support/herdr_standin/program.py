"""The command line. Run by import, with the version and the grace as its first two arguments."""

import json
import sys

from tests.support.herdr_standin.schema import api_schema

version, grace, *arguments = sys.argv[1:]
if arguments == ["server"]:
    from tests.support.herdr_standin.server import serve

    serve(version, float(grace))
elif arguments == ["--version"]:
    print(f"herdr {version}")
elif arguments == ["--skill"]:
    print("---\nname: herdr\ndescription: A stand-in's guide.\n---\n\n# Herdr\n\nPanes live in tabs.")
elif arguments == ["api", "schema", "--json"]:
    print(json.dumps(api_schema(version)))
else:
    print(f"unknown command: {' '.join(arguments)}", file=sys.stderr)
    sys.exit(2)
