"""A server's answers, repaired before the SDK reads them. The SDK refuses a whole list for one tool's mistake."""

from typing import Any

from turnkeeper.core.text import clean
from turnkeeper.features.mcp.schemas import repaired


def repaired_page(page: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """A page of `tools/list`, and how many of its tools were skipped because they have no name to be called by."""
    listed = page.get("tools") or []
    if not isinstance(listed, list):
        raise ValueError("its tools are not a list")
    tools = [_tool(one) for one in listed if isinstance(one, dict) and _text(one.get("name"))]
    return _without_nulls(page) | {"tools": tools}, len(listed) - len(tools)


def _tool(listed: dict[str, Any]) -> dict[str, Any]:
    """Keep only the fields that we use, so that a mistake in another field cannot fail validation."""
    hints = listed.get("annotations")
    return {
        "name": listed["name"],
        "description": _text(listed.get("description")),
        "inputSchema": repaired(listed.get("inputSchema")),
        "annotations": {"readOnlyHint": isinstance(hints, dict) and hints.get("readOnlyHint") is True},
    }


def repaired_result(result: dict[str, Any]) -> dict[str, Any]:
    """The result of `tools/call`. Older protocol versions demand `content`, and an object as structured content."""
    result = _without_nulls(result)
    if (data := result.get("structuredContent")) is None:
        return result
    return {"content": [], **result, "structuredContent": data if isinstance(data, dict) else {"result": data}}


def _text(value: object) -> str:
    return clean(value).strip() if isinstance(value, str) else ""


def _without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}
