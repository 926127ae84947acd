"""What the model must not send out."""

from urllib.parse import unquote

from turnkeeper.redaction.scanner import Scanner
from turnkeeper.tools.protocol import ToolError


def refuse_secrets(text: str, what: str, scanner: Scanner) -> None:
    """URL parsers drop tabs and line breaks, and servers undo percent escapes, so those hide nothing."""
    joined = "".join(text.split())
    if any(scanner.mask_configured(form) != form for form in (text, joined, unquote(joined), unquote(unquote(joined)))):
        raise ToolError(f"{what} holds a configured secret, so nothing was sent. Leave the secret out.")
