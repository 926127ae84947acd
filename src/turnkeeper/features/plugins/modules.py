"""Importing a user's file."""

import hashlib
import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import one_line


def import_file(file: Path) -> ModuleType:
    """Import the file as a package of its own, so that it can import its neighbours and clashes with no other."""
    name = f"turnkeeper_user_{re.sub(r'[^A-Za-z0-9]', '_', file.parent.name)}"
    name += "_" + hashlib.sha256(bytes(file)).hexdigest()[:8]
    for stale in [known for known in sys.modules if known.startswith(f"{name}.")]:
        del sys.modules[stale]
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[str(file.parent)])
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compile the source each time: cached bytecode is keyed on whole seconds, and so misses a quick edit.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def cause(error: BaseException, folder: Path) -> str:
    """Describe the error in one line, with its place in the user's own code."""
    if isinstance(error, TurnkeeperError):
        return str(error)
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(folder))]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return one_line(f"{type(error).__name__}: {error}{where}", 400)


def folders_in(parent: Path) -> list[Path]:
    found = sorted(parent.iterdir()) if parent.is_dir() else []
    return [path for path in found if path.is_dir() and not path.name.startswith((".", "__"))]
