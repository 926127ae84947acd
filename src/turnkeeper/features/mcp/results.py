"""A server's result, as text and images for the model."""

import binascii
import contextlib
import json
from typing import Any

from mcp import types

from turnkeeper.media import kinds
from turnkeeper.tools.protocol import Output

_LONG = 200  # characters; a shorter value is cheap to repeat, and is clearer beside its key


def output_of(result: types.CallToolResult) -> Output:
    images: list[bytes] = []
    parts = [_text_of(block, images) for block in result.content]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text.strip()]
    data = result.structured_content
    if data is not None and not (texts and _is_repeated(data, texts)):
        shown = {key: "(the text above)" if _is_long_repeat(value, texts) else value for key, value in data.items()}
        parts.append(json.dumps(shown, ensure_ascii=False))
    text = "\n".join(filter(None, parts))
    text = f"Error: {text}" if result.is_error else text
    return Output(text, failed=bool(result.is_error), outside=True, images=tuple(images))


def _is_repeated(data: dict[str, Any], texts: list[str]) -> bool:
    """Whether the text repeats the structured content, as the protocol asks. SDKs wrap a bare value in one member."""
    values = list(map(_json_in, texts))
    if not data or data in values:
        return True
    (inner, *others) = data.values()
    return not others and inner in (*texts, *values, texts, values)


def _is_long_repeat(value: object, texts: list[str]) -> bool:
    return isinstance(value, str) and len(value) > _LONG and any(value in text for text in texts)


def _json_in(text: str) -> object:
    """Parse the text as JSON, or else the first object in it. Return the text itself if both fail."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with contextlib.suppress(ValueError, RecursionError):
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    return text


def _text_of(block: types.ContentBlock, images: list[bytes]) -> str:
    """An image is added to `images`."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.mime_type, block.data, images)
        case types.ResourceLink():
            return " ".join(filter(None, (f"[{block.name}]({block.uri})", block.description)))
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"{resource.uri}:\n{resource.text}"
            return f"{resource.uri}: {_binary(resource.mime_type, resource.blob, images)}"


def _binary(kind: str | None, encoded: str, images: list[bytes]) -> str:
    with contextlib.suppress(ValueError):
        if kinds.is_image(kinds.media_type(binascii.a2b_base64(encoded[:44]), "")):
            images.append(binascii.a2b_base64(encoded + "=="))
            return f"[Image {len(images)}]"
    return f"[{kind or 'binary data'} of {len(encoded.rstrip('=')) * 3 // 4:,} bytes, which cannot be shown]"
