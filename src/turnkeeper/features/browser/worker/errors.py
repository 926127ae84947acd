"""The failures that the model is told of."""

import re

from playwright.async_api import Error

from turnkeeper.core.text import clean, one_line


class ActionError(Exception):
    """The action failed in a known way, and the browser can go on."""


def first_line(error: Error) -> str:
    """Playwright's message, without the name of its method and the log of the call."""
    return one_line(clean(re.sub(r"^\w+\.\w+: (Error: )*", "", error.message).partition("\n")[0]), 300)
