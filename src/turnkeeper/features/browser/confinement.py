"""The command and the environment of a worker process. Under bubblewrap it sees only programs and its own folder."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /sys /nix/store /run/current-system /var/cache/fontconfig"
_PASSED_ON = re.compile(r"PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|FONTCONFIG_(FILE|PATH)|PLAYWRIGHT_NODEJS_PATH")
# Chromium refuses to use its own sandbox as root, so inside the namespace the worker has another id.
_NOT_ROOT = ("--uid", "65534", "--gid", "65534")


def command_for(bubblewrap: Sequence[str], executable: str, folder: Path, home: str) -> list[str]:
    worker = [sys.executable, "-P", "-m", "turnkeeper.features.browser.worker"]
    if not bubblewrap:
        return worker
    programs = [Path(one).resolve() for one in (executable, sys.executable)]
    places = [*_SYSTEM.split(), sys.prefix, sys.base_prefix, *_import_path(), *(str(one.parent) for one in programs)]
    mounts = {path: ["--ro-bind-try", path, path] for path in (*places, str(Path(executable).parent)) if path != "/"}
    mounts |= {"/dev": ["--dev", "/dev"], "/proc": ["--proc", "/proc"], "/tmp": ["--tmpfs", "/tmp"]}
    mounts |= {home: ["--tmpfs", home], str(folder): ["--bind", str(folder), str(folder)]}
    outermost_first = [word for path in sorted(mounts, key=len) for word in mounts[path]]
    return [*bubblewrap, "--unshare-net", *_NOT_ROOT, *outermost_first, "--chdir", str(folder), "--", *worker]


def environment_for(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """This is an allowlist, since a secret can have any name."""
    kept = {name: value for name, value in environment.items() if _PASSED_ON.fullmatch(name)}
    return kept | {"HOME": str(folder), "TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(_import_path())}


def _import_path() -> list[str]:
    """Where the worker's packages are. The rest of `sys.path` may hold a workspace, where commands can write."""
    origins = (spec.origin for spec in map(find_spec, ("turnkeeper", "playwright", "msgspec")) if spec)
    return list(dict.fromkeys(str(Path(origin).parents[1]) for origin in origins if origin))
