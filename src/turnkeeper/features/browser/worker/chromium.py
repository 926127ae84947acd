"""Starting Chromium. Playwright talks to it over a pipe, so there is no debugging port."""

import contextlib
import json
import os
import socket
import tempfile
from pathlib import Path

from playwright.async_api import Browser, Error, Playwright

from turnkeeper.features.browser.messages import DOWNLOADS
from turnkeeper.system.processes import start_guard

_SWITCHES = (
    # These would not go through the proxy.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Chromium describes each form to Google, over the page's own proxy. It never connects to port 1.
    "--autofill-server-url=https://autofill.invalid:1/",
)
# These have no switch.
_PREFERENCES = {
    "plugins": {"always_open_pdf_externally": True},  # A snapshot cannot see into the viewer, so download the file.
    "ssl": {"error_override_allowed": False},  # The page about a bad certificate then has no way past it.
    "alternate_error_pages": {"enabled": False},  # Error pages would ask Google whether there is a captive portal.
}
_NO_SANDBOX = "Chromium runs without its own sandbox, because {why}. See docs/browser.md."
_held: list[object] = []  # for as long as this process lives


async def launch(playwright: Playwright, executable: str) -> tuple[Browser, list[str]]:
    """Return the browser, and warnings for the log."""
    # Pages have a proxy of their own. What Chromium asks for by itself, such as updates, goes to a closed port.
    _held.append(closed := socket.socket())
    closed.bind(("127.0.0.1", 0))

    async def start(*, has_sandbox: bool) -> Browser:
        first = await playwright.chromium.launch_persistent_context(
            _new_user_data(),
            executable_path=executable,
            args=_SWITCHES,
            chromium_sandbox=has_sandbox,
            downloads_path=Path.cwd() / DOWNLOADS,
            env={**os.environ, "TMPDIR": "."},  # It makes a socket there, whose path is limited to 107 bytes.
            proxy={"server": f"http://127.0.0.1:{closed.getsockname()[1]}"},
        )
        browser = first.browser
        assert browser
        processes = await (await browser.new_browser_cdp_session()).send("SystemInfo.getProcessInfo")
        _guard(next(one["id"] for one in processes["processInfo"] if one["type"] == "browser"))
        for page in first.pages:  # The tools' pages are in a context of their own, which inherits the preferences.
            await page.close()
        return browser

    if os.geteuid() == 0:
        return await start(has_sandbox=False), [_NO_SANDBOX.format(why="Turnkeeper runs as root")]
    try:
        return await start(has_sandbox=True), []
    except Error as error:
        if not any(sign in error.message for sign in ("sandboxing failed", "No usable sandbox", "new namespace")):
            raise
    return await start(has_sandbox=False), [_NO_SANDBOX.format(why="this machine gives it no user namespaces")]


def _new_user_data() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="chromium-", dir=Path.cwd()))
    (folder / "Default").mkdir()
    (folder / "Default" / "Preferences").write_text(json.dumps(_PREFERENCES))
    return folder


def _guard(pid: int) -> None:
    """Playwright starts Chromium in a session of its own, which the guard of this process does not kill."""
    with contextlib.suppress(OSError):
        # A launcher that makes a namespace, as Flatpak's does, gives an id that means another process here.
        if (leader := os.getsid(pid)) > 1 and Path(f"/proc/{pid}/cwd").resolve() == Path.cwd():
            guard, lifeline = start_guard()
            _held.append(guard)
            print(leader, file=lifeline, flush=True)
