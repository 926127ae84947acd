"""Follows docs/tutorial.md as a reader would, in one real shell, with a fake Telegram.

A block's language says what to do with it:

    sh      type it; every command must succeed
    text    its lines must appear in the terminal, whole and in order. `…` matches anything within a line
    chat    send each `You:` message, and wait for each `Bot:` message. The bot must send no others
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from tests.features.channels.fakes.telegram import FakeTelegram
from tests.support.command import PATIENCE
from tests.support.gateway import until

ROOT = Path(__file__).parents[2]
INSTALL_SECONDS = 500
DONE = "The exit status is"


class Shell:
    """A bash whose output goes to a terminal, where the gateway logs in plain text as it does for the reader."""

    def __init__(self, folder, environment):
        self._terminal, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self._process = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=theirs,
            stderr=theirs,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
        os.close(theirs)
        self._written, self._position, self._news = b"", 0, asyncio.Event()
        asyncio.get_running_loop().add_reader(self._terminal, self._read)
        self._send(f"trap 'echo \"{DONE} $?.\"' EXIT")

    def close(self):
        asyncio.get_running_loop().remove_reader(self._terminal)
        os.killpg(self._process.pid, signal.SIGKILL)  # with any gateway that a failure left running
        self._process.communicate()
        os.close(self._terminal)

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self._written.decode(errors="ignore"))

    async def run(self, commands, seconds=PATIENCE):
        self._position = len(self.text)
        self._send(f'{{\n{commands}}} </dev/null; echo "{DONE} $?."')
        status = (await self._find(rf"{DONE} (\d+)\.", seconds))[1]
        assert status == "0", f"These commands failed:\n{commands}\nThe terminal shows:\n{self.text}"

    async def shows(self, line):
        parts = (" +".join(map(re.escape, re.split(" +", part))) for part in line.split("…"))
        self._position = (await self._find(f"^ *{'.*'.join(parts)} *\n", PATIENCE)).end()

    async def _find(self, pattern, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (found := re.compile(pattern, re.MULTILINE).search(self.text, self._position)):
                    self._news.clear()
                    await self._news.wait()
                return found
        pytest.fail(f"Nothing matches {pattern!r}. The terminal shows:\n{self.text}")

    def _send(self, line):
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def _read(self):
        try:
            self._written += os.read(self._terminal, 65536)
        except OSError:  # how Linux says that the other end has closed
            asyncio.get_running_loop().remove_reader(self._terminal)
        self._news.set()


def blocks(telegram):
    """The page's blocks, with the fake's token and address, and a free port. The fake's user is 42, as on the page."""
    page = (ROOT / "docs" / "tutorial.md").read_text()
    for written, here in {
        "=YOUR_TOKEN": f"={telegram.token}",
        "[channels.telegram]\n": f'[channels.telegram]\nbase_url = "{telegram.url}"\n',
        "port = 8642": "port = 0",
        "127.0.0.1:8642": "127.0.0.1:…",
    }.items():
        assert written in page, f"The page no longer has {written!r}, so the test might reach past its own servers."
        page = page.replace(written, here)
    return re.findall(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)


async def chat(telegram, block):
    """Returns the bot's messages, as lists of words."""
    expected = []
    for speaker, text in re.findall(r"^(\w+): (.*\n(?: .*\n)*)", block, re.MULTILINE):
        if speaker == "You":
            await telegram.say(text.strip())
            await until(lambda: not telegram.updates)  # the gateway has acknowledged it
        else:
            await telegram.shows(text.splitlines()[0])
            expected.append(text.split())
    return expected


async def follow(shell, telegram, steps):
    expected = []
    for language, block in steps:
        match language:
            case "sh":
                await shell.run(block)
            case "text":
                for line in block.splitlines():
                    await shell.shows(line)
            case "chat":
                expected += await chat(telegram, block)
            case _:
                pytest.fail(f"Nothing checks this block:\n{block}")
    assert expected, "The page shows no message from the bot."
    assert [text.split() for text in telegram.texts] == expected


def environment(home, *programs):
    kept = {name: os.environ[name] for name in ("LANG", "TMPDIR") if name in os.environ}
    return kept | {"HOME": str(home), "TERM": "xterm", "PATH": os.pathsep.join([*programs, os.environ["PATH"]])}


def pip_settings():
    """This machine's own, which a temporary HOME would hide."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = re.findall(r"^(?:global|install|:env:)\.([\w-]+)='(.*)'$", listed, re.MULTILINE)
    network = {name: value for name, value in os.environ.items() if re.search(r"(?i)_proxy$|^SSL_|_CA_BUNDLE$", name)}
    return network | {f"PIP_{name.upper().replace('-', '_')}": value for name, value in pairs}


def clone(folder):
    """A copy, since pip builds in the source tree."""
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


async def test_the_tutorial_works_from_the_second_step_on(tmp_path):
    async with FakeTelegram() as telegram:
        _install, *steps = blocks(telegram)
        with contextlib.closing(Shell(tmp_path, environment(tmp_path, str(Path(sys.executable).parent)))) as shell:
            await follow(shell, telegram, steps)


@pytest.mark.real_server
@pytest.mark.timeout(INSTALL_SECONDS + 100)
async def test_the_tutorial_works_from_a_fresh_install(tmp_path):
    async with FakeTelegram() as telegram:
        (_, install), *steps = blocks(telegram)
        with contextlib.closing(Shell(clone(tmp_path / "clone"), environment(tmp_path) | pip_settings())) as shell:
            await shell.run(install, INSTALL_SECONDS)
            await shell.run("command -v turnkeeper\n")
            await shell.shows(f"{tmp_path}/…/turnkeeper")  # and not this checkout's
            await follow(shell, telegram, steps)
