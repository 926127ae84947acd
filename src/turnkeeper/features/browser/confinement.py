"""The command and the environment of a worker process. Under bubblewrap it sees only programs and its own folder."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from turnkeeper.sandbox.paths import inside

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /sys /nix/store /run/current-system /var/cache/fontconfig"
_PASSED_ON = re.compile(r"PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|FONTCONFIG_(FILE|PATH)|PLAYWRIGHT_NODEJS_PATH")
# Chromium refuses to use its own sandbox as root, so inside the namespace the worker has another id.
_NOT_ROOT = ("--uid", "65534", "--gid", "65534")


def command_for(bubblewrap: Sequence[str], executable: str, folder: Path, home: str) -> list[str]:
    worker = [sys.executable, "-P", "-m", "turnkeeper.features.browser.worker"]
    if not bubblewrap:
        return worker
    named = [sys.prefix, sys.base_prefix, *_import_path(), *_folders_of(executable), *_folders_of(sys.executable)]
    readable = {*_SYSTEM.split(), *named, *map(os.path.realpath, named)} - {"/"}
    own = {"/dev": ["--dev"], "/proc": ["--proc"], "/tmp": ["--tmpfs"], home: ["--tmpfs"]}
    own[str(folder)] = ["--bind", str(folder)]
    mounts: dict[str, list[str]] = {}
    for path in sorted({*readable, *own}, key=len):
        around = next((one for one in reversed(mounts) if inside(path, one)), None)
        if path in own or around is None or around in own:  # What is visible already may be a link, and take no mount.
            mounts[path] = own.get(path, ["--ro-bind-try", path])
    options = [word for path, mount in mounts.items() for word in (*mount, path)]
    return [*bubblewrap, "--unshare-net", *_NOT_ROOT, *options, "--chdir", str(folder), "--", *worker]


def environment_for(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """This is an allowlist, since a secret can have any name."""
    kept = {name: value for name, value in environment.items() if _PASSED_ON.fullmatch(name)}
    return kept | {"HOME": str(folder), "TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(_import_path())}


def _import_path() -> list[str]:
    """Where the worker's packages are. The rest of `sys.path` may hold a workspace, where commands can write."""
    origins = (spec.origin for spec in map(find_spec, ("turnkeeper", "playwright", "msgspec")) if spec)
    return list(dict.fromkeys(str(Path(origin).parents[1]) for origin in origins if origin))


def _folders_of(program: str) -> Iterator[str]:
    """The folder of the program, and of each link on the way to it."""
    yield str((path := Path(program)).parent)
    while path.is_symlink():
        path = path.parent.resolve() / path.readlink()
        yield os.path.normpath(path.parent)
