"""Fresh interpreters, which have the caller's import path but not its threads or `__main__`."""

import json
import sys


def command_for(module: str, function: str, *arguments: object) -> list[str]:
    """The function finds the arguments in `sys.argv`."""
    code = f"import json, sys; sys.path[:] = json.loads(sys.argv.pop()); from {module} import {function}; {function}()"
    return [sys.executable, "-P", "-c", code, *map(str, arguments), json.dumps(list(map(str, sys.path)))]
