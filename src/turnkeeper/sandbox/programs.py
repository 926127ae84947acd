"""Finding the programs that we ourselves run outside the sandbox."""

import os
import shutil

from turnkeeper.sandbox.paths import inside


def trusted(name: str, search_path: str) -> str | None:
    """Find a program on PATH, skipping folders that commands can write to, such as a virtual environment's."""
    folders = [folder for folder in search_path.split(":") if folder.startswith("/") and not _is_in_a_project(folder)]
    return shutil.which(name, path=":".join(folders))


def _is_in_a_project(folder: str) -> bool:
    here = os.path.realpath("/proc/self/cwd")
    is_in_the_workspace = inside(folder, here) and not inside(os.path.expanduser("~"), here) and here.count("/") > 1
    return is_in_the_workspace or "/node_modules/" in folder or os.path.exists(f"{folder}/../pyvenv.cfg")
