"""A real llama.cpp server on a model of 135M parameters. It proves the protocol, not an agent.

With the examples in its template the model calls `read_file` for "Read the file X and tell me Y.", and can do little
else. Offer it that one tool.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from tests.support.wire import free_port

ROOT = Path(__file__).parents[3]
CONTEXT = 4096
ARGUMENTS = (
    "--offline",
    "--no-ui",
    "--temp",
    "0",
    "--chat-template-file",
    str(Path(__file__).with_name("tools.jinja")),
)


def program():
    found = shutil.which("llama-server")
    assert found, "llama-server is not on PATH. Install llama.cpp."
    return found


def model_file():
    """Downloaded and converted once."""
    path = ROOT / ".cache" / "smollm2-135m-instruct.gguf"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.part")
        subprocess.run([sys.executable, "-m", "tests.support.llama.make_gguf", unfinished], cwd=ROOT, check=True)
        unfinished.replace(path)
    return path


@contextlib.contextmanager
def server():
    """Yields its base URL."""
    port = free_port()
    address = ["--host", "127.0.0.1", "--port", str(port)]
    line = [program(), "-m", model_file(), "-c", str(CONTEXT), "--jinja", *ARGUMENTS, *address]
    with subprocess.Popen(line) as child:
        try:
            while not _healthy(port):
                assert child.poll() is None, "llama-server exited as it started"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            child.kill()


def _healthy(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"http://127.0.0.1:{port}/health", timeout=5).close()
    except OSError:
        return False
    return True
