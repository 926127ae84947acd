"""Keeping configured secrets out of the URLs and queries that the model sends."""

from urllib.parse import unquote

from turnkeeper.redaction.scanner import Scanner
from turnkeeper.tools.protocol import ToolError


def refuse_secrets(text: str, what: str, scanner: Scanner) -> None:
    """Raise ToolError if `text` holds a secret, even if percent-encoded or split by white space that parsers drop."""
    joined = "".join(text.split())
    if any(scanner.mask_configured(form) != form for form in (text, joined, unquote(joined), unquote(unquote(joined)))):
        raise ToolError(f"{what} holds a configured secret, so nothing was sent. Leave the secret out.")
