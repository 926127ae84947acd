"""Opening a link for the person at this machine."""

import sys
import webbrowser

from turnkeeper.commandline import output
from turnkeeper.config.home import process_environment


def open_if_there_is_one(link: str) -> bool:
    """With no desktop, Python would pick a text browser, which takes over the terminal and cannot run the console."""
    environment = process_environment()
    if sys.platform != "darwin" and not any(map(environment.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    with output.results_only():
        return webbrowser.open(link)
