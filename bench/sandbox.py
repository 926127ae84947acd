"""What the sandbox adds to a command, and the processes that idle sessions hold."""

import asyncio
import contextlib
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from turnkeeper.config.settings import ToolSettings
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.builtin import Builtins
from turnkeeper.tools.protocol import Context

BUDGET_MS, ROUNDS, WARM_UP, PROCESSES, SESSIONS = 15, 200, 5, 10, 50
KINDS = ("off", "bubblewrap", "landlock")
TOOLCHAINS = (".pyenv", ".nvm", ".cargo", ".rustup")
PR_SET_CHILD_SUBREAPER = 36
Times = dict[str, list[float]]


class Shell:
    """The `terminal` tool of one runtime, whose user's folder is `user`."""

    def __init__(self, kind: str, user: Path, workspace: Path) -> None:
        path = [*(str(user / name / "bin") for name in TOOLCHAINS), "/usr/local/bin", "/usr/bin", "/bin"]
        broken = [str(user.parent / "broken")] * (kind == "landlock")
        environment = {"HOME": str(user), "PATH": ":".join(broken + path)}
        settings = ToolSettings(sandbox="off" if kind == "off" else "auto")
        self.kind, self.workspace = kind, workspace
        self.sandbox = Sandbox(settings, user / ".turnkeeper", environment, environment)
        self.builtins = Builtins(self.sandbox)

    async def run(self, command: str = "true", session: str = "s", *, background: bool = False) -> float:
        """The milliseconds that it took."""
        tool, arguments = self.builtins.tools["terminal"], {"command": command, "background": background}
        began, context = time.perf_counter(), Context(self.workspace, session, "turn", "call")
        for _ in range(2):  # the runtime prepares a call to check it, and again to run it
            prepared = tool.prepare(arguments, context)
            assert not any(need.why for need in prepared.needs or ())
        output = await prepared.run()
        elapsed = (time.perf_counter() - began) * 1000
        if output.failed or self.sandbox.kind != self.kind:
            raise RuntimeError(f"A command did not run under {self.kind}: {self.sandbox.problems} {output.text}")
        return elapsed


@contextlib.asynccontextmanager
async def shells(user: Path, workspace: Path) -> AsyncIterator[list[Shell]]:
    made = [Shell(kind, user, workspace) for kind in KINDS]
    try:
        yield made
    finally:
        for shell in made:
            await shell.builtins.close()


def write(path: Path, text: str = "", mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def furnish(user: Path, project: Path) -> None:
    """A user's folder with 60 hidden entries and 12 visible ones, and a repository of 1,000 folders."""
    write(user / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n")
    for name in (".bashrc", ".profile", ".ssh/config", ".config/app/settings", ".turnkeeper/config.toml"):
        write(user / name)
    for name in TOOLCHAINS:
        write(user / name / "bin" / "tool", mode=0o755)
    for number in range(25):
        write(user / f".app{number}" / "state")
        write(user / f".app{number}rc")
    for number in range(11):
        write(user / f"Folder{number}" / "note.txt")
    for number in range(900):
        write(project / f"part{number // 100}" / f"package{number // 10}" / f"module{number}" / "main.py")
    write(project / ".vscode" / "settings.json", "{}\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        subprocess.run(["git", *arguments], cwd=project, env={"HOME": user, "PATH": os.environ["PATH"]}, check=True)


async def interleaved(user: Path, workspace: Path, *, beside: str = "") -> Times:
    times: Times = {kind: [] for kind in KINDS}
    async with shells(user, workspace) as all_kinds:
        for shell in all_kinds if beside else ():
            await shell.run(beside, background=True)
        for _ in range(WARM_UP + ROUNDS):
            for shell in all_kinds:
                times[shell.kind].append(await shell.run())
    return {kind: taken[WARM_UP:] for kind, taken in times.items()}


def first_commands(user: Path, workspace: Path) -> Times:
    times: Times = {kind: [] for kind in KINDS}
    for _ in range(PROCESSES):
        for kind in KINDS:
            line = [sys.executable, "-m", "bench.sandbox", kind, str(user), str(workspace)]
            times[kind].append(json.loads(subprocess.check_output(line)))
    return times


async def first_command(kind: str, user: str, workspace: str) -> None:
    shell = Shell(kind, Path(user), Path(workspace))
    print(await shell.run())
    await shell.builtins.close()


def descendants() -> int:
    """Those that are alive."""
    children: dict[int, list[int]] = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = file.read_text().rpartition(")")[2].split()[:2]
            children.setdefault(int(parent), []).extend([int(file.parent.name)] * (state != "Z"))
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return len(found) - 1


async def held_when_idle(user: Path, workspace: Path) -> int:
    # A process whose parent has ended becomes our child, so it is still counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    async with shells(user, workspace) as (unconfined, *confined):
        await unconfined.run()
        before = descendants()
        print(f"processes beside the runtime after a command with the sandbox off: {before}")
        for shell in confined:
            await asyncio.gather(*(shell.run(session=f"s{number}") for number in range(SESSIONS)))
            await asyncio.sleep(0.5)
            print(f"{SESSIONS} idle sessions under {shell.kind}: {descendants() - before} more")
        return descendants() - before


def show(case: str, times: Times) -> float:
    """Returns the most that a sandbox adds to the median."""
    figures = {
        kind: (statistics.median(taken), statistics.quantiles(taken, n=20, method="inclusive")[-1])
        for kind, taken in times.items()
    }
    median, high = figures.pop("off")
    added = "".join(f"{f'{one - median:+.1f} / {other - high:+.1f}':>20}" for one, other in figures.values())
    print(f"{case:<36}{f'{median:.1f} / {high:.1f}':>20}{added}", flush=True)
    return max(one for one, _ in figures.values()) - median


async def main(root: Path) -> int:
    user, project, bare = root / "ada", root / "ada" / "src" / "shop", root / "bare"
    furnish(user, project)
    write(root / "broken" / "bwrap", "#!/bin/sh\nexit 1\n", 0o755)
    for name in (".turnkeeper", "empty"):
        (bare / name).mkdir(parents=True)
    print(f"{'ms, median / 95th percentile':<36}" + "".join(f"{kind:>20}" for kind in KINDS))
    added = show("a repository of 1,000 folders", await interleaved(user, project))
    show("an empty folder, a new user", await interleaved(bare, bare / "empty"))
    show("the user's folder as the workspace", await interleaved(user, user))
    show("beside a background command", await interleaved(user, project, beside="sleep 600"))
    show("the first command of a process", first_commands(user, project))
    held = await held_when_idle(user, project)
    if added > BUDGET_MS:
        print(f"In the repository the sandbox adds {added:.1f} ms, which is over the budget of {BUDGET_MS} ms.")
    return int(added > BUDGET_MS or held > 0)


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(first_command(*sys.argv[1:]))
    else:
        # The sandbox replaces /tmp, so a user's folder in there would be an unusual case.
        with tempfile.TemporaryDirectory(prefix="turnkeeper-bench-", dir="/var/tmp") as folder:
            sys.exit(asyncio.run(main(Path(folder).resolve())))
