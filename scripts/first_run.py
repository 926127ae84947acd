"""What `make run` does: a real turn with tools on the configured model, or the demo where there is none."""

import os
import sys
from pathlib import Path

from turnkeeper.app.wiring import load_home
from turnkeeper.config.providers import NoModelError, endpoints
from turnkeeper.core.errors import ConfigError

PROMPT = "Read the file pyproject.toml and tell me what this project is."


def arguments() -> list[str]:
    try:
        endpoints(load_home())
    except NoModelError as error:
        print(f"{error} Until then, here is the demo.", file=sys.stderr)
        return ["demo"]
    except ConfigError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    return ["run", PROMPT]


if __name__ == "__main__":
    program = str(Path(sys.executable).with_name("turnkeeper"))
    os.execv(program, [program, *arguments()])
