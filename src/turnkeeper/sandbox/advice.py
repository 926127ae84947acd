"""Which sandbox is in force, and how to get a better one."""

import contextlib
import os
from pathlib import Path

from turnkeeper.sandbox.sandbox import Sandbox

_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_IN_FORCE = {
    "bubblewrap": "bubblewrap.",
    "landlock": "Landlock, because {problems}. Commands have no /tmp of their own, and guarded files are put back "
    "after a change instead of being read-only. A command of a member or in a group needs an admin's approval, "
    "unless [tools] landlock_for_members is set.",
    "none": "none, because {problems}. Every command that does more than look needs approval.",
    "off": 'off, since [tools] sandbox = "off". Commands can do all that your user can.',
}


def described(sandbox: Sandbox) -> str:
    if sandbox.kind == "off":
        return _IN_FORCE["off"]
    in_force = _IN_FORCE[sandbox.kind].format(problems=", and ".join(sandbox.problems))
    return f"{in_force} {_how_to_get_bubblewrap(sandbox.problems[0])}" if sandbox.problems else in_force


def _how_to_get_bubblewrap(problem: str) -> str:
    if os.uname().sysname != "Linux":
        return "For a sandbox, run Turnkeeper in a Linux virtual machine or container."
    steps = ["install it, as with `sudo apt install bubblewrap`"] if "not installed" in problem else []
    with contextlib.suppress(OSError):
        if Path(_APPARMOR).read_text().strip() == "1":
            steps.append("give bwrap an AppArmor profile that allows user namespaces")
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        steps.append("start the container with user namespaces allowed")
    how = ", and ".join(steps) or "allow user namespaces, and have util-linux and an up-to-date bubblewrap installed"
    return f"To get bubblewrap, {how}: see docs/sandbox.md."
