"""The `turnkeeper` command, in a home and a workspace that are thrown away.

    with Provider() as provider, Command(tmp_path, provider.config()) as command:
        turn = command.turn("Hello.")                   # `run --json`
        done = command("turns", "show", turn["id"])     # .returncode, .stdout, .stderr
        process = command.start("run", "Work.")         # for signals
        terminal = command.terminal("chat")             # on a pseudo-terminal

A process costs half a second. Calling the object runs the same code in this process instead, from a test that is not
async; `command.outside(...)` waits for a real one.
"""

import contextlib
import fcntl
import io
import json
import os
import re
import select
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path
from unittest import mock

from turnkeeper.interfaces.cli import execute

PROGRAM = Path(sys.executable).with_name("turnkeeper")
UNGUARDED = '[tools]\napprovals = "never"\nsandbox = "off"\n'
PATIENCE = 30


def eventually(look):
    """What `look` returns, once that is true. For what announces nothing, such as a file."""
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return seen


@contextlib.contextmanager
def _file_with(data):
    """`chat` reads its input by the descriptor."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        file.buffer.write(data)
        file.seek(0)
        yield file


class Command:
    def __init__(self, folder, config="", program=PROGRAM):
        self.home, self.workspace, self.program = folder / "home", folder / "workspace", program
        self.home.mkdir(mode=0o700)
        self.workspace.mkdir()
        self.environment = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ}
        self.environment |= {"HOME": str(folder), "TURNKEEPER_HOME": str(self.home), "TERM": "xterm"}
        self._undo = contextlib.ExitStack()
        self.configure(config)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._undo.close()

    def configure(self, *parts):
        """Replace config.toml."""
        (self.home / "config.toml").write_text("\n".join(parts))

    def __call__(self, *arguments, input=""):
        data = input if isinstance(input, bytes) else input.encode()
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
        status = None
        with (
            _file_with(data) as stdin,
            mock.patch.dict(os.environ, self.environment, clear=True),
            mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr),
            contextlib.chdir(self.workspace),
        ):
            try:
                execute([str(one) for one in arguments])
            except SystemExit as exit:
                status = exit.code
        printed = (stream.detach().getvalue().decode() for stream in (stdout, stderr))
        return subprocess.CompletedProcess(arguments, status, *printed)

    def json(self, *arguments):
        done = self(*arguments, "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def turn(self, prompt="Do the task.", *arguments):
        return self.json("run", prompt, *arguments)

    def chat(self, *lines, flags=()):
        """`chat` in this process, with these lines piped in."""
        return self("chat", *flags, input="".join(f"{line}\n" for line in lines))

    def start(self, *arguments, launcher=(), **options):
        """A real process, which is killed at the end if it still runs. `options` are those of Popen."""
        usual = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        usual |= {"cwd": self.workspace, "env": self.environment, "start_new_session": True}
        # A background job ignores Ctrl-C, and its children would too.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            process = subprocess.Popen([*launcher, self.program, *map(str, arguments)], **usual | options)
        finally:
            signal.signal(signal.SIGINT, before)
        self._undo.enter_context(process)
        self._undo.callback(process.kill)
        return process

    def outside(self, *arguments):
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def terminal(self, *arguments):
        ours, theirs = os.openpty()
        self._undo.callback(os.close, ours)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        launcher = [sys.executable, "-Sc", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
        process = self.start(*arguments, launcher=launcher, stdin=theirs, start_new_session=False)
        os.close(theirs)
        return Terminal(process, ours)


class Terminal:
    """A person at a terminal. `written` is all that the program has sent to it, escapes included."""

    def __init__(self, process, descriptor):
        self.process, self.written = process, b""
        self._descriptor, self._position = descriptor, 0

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.written.decode(errors="ignore"))

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        """Read until `text` appears after the last thing expected."""
        while (place := self.text.find(text, self._position)) < 0:
            assert self._read(), f"it exited without showing {text!r}:\n{self.text}"
        self._position = place + len(text)

    def exit_status(self):
        while self._read():
            pass
        return self.process.wait()

    def _read(self):
        assert select.select([self._descriptor], [], [], PATIENCE)[0], f"it shows nothing more:\n{self.text}"
        try:
            data = os.read(self._descriptor, 65536)
        except OSError:  # how Linux says that the other end has closed
            return False
        self.written += data
        return bool(data)
