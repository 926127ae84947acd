"""Running a program as a user who is not root, also when the tests run as root.

    hand_over(folder)
    subprocess.run([*launcher(), sys.executable, "-m", "turnkeeper", "doctor"])

A user namespace that maps root would not do, since the kernel would still take that user for the owner of root's files.
"""

import os
import shlex
import stat
import sys
from pathlib import Path

NOBODY = 65534
_NEEDED = (sys.base_prefix, sys.prefix, Path(__file__).parents[2])


def hand_over(folder):
    """Give that user the folder and all that it holds."""
    for path in (folder, *folder.rglob("*")) if os.getuid() == 0 else ():
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)


def launcher():
    """What goes before the program. Each step replaces the one before it, so the process keeps its id."""
    if os.getuid() != 0:
        return []
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all", "--"]
    script = "\n".join(["umask 022", *_mounts(), 'exec "$@"'])
    return ["unshare", "--mount", "--propagation=private", "bash", "-ec", script, "bash", *drop]


def _mounts():
    """Python may live in a closed folder such as /root. An empty one covers that, and holds only what is needed."""
    needed = sorted({Path(one).resolve() for one in _NEEDED})
    closed = {path: above for path in needed if (above := _closed_above(path))}
    descriptors = dict(enumerate(closed, 10))
    for number, path in descriptors.items():
        yield f"exec {number}< {shlex.quote(str(path))}"
    for folder in set(closed.values()):
        yield shlex.join(["mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "tmpfs", str(folder)])
    for number, path in descriptors.items():
        yield shlex.join(["mkdir", "-p", str(path)])
        yield shlex.join(["mount", "--no-mtab", "--no-canonicalize", "--rbind", f"/proc/self/fd/{number}", str(path)])
        yield f"exec {number}<&-"


def _closed_above(path):
    return next((folder for folder in reversed(path.parents) if not folder.stat().st_mode & stat.S_IXOTH), None)
