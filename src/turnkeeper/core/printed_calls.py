"""Detects a tool call that arrived as plain text, because the model or its server failed to format it as a call."""

import re
from collections.abc import Collection

# How the chat templates of the common model families mark a call.
_MARKS = (
    r"<(?:\w+:)?(?:tool_?calls?|tools|tool_use|tool_code|function_?calls?)\b[^<>\n]{0,80}>"
    r"|<(?:function|invoke)(?:=| name=\"?)"
    r"|\[TOOL_(?:CALLS?|REQUEST)\]|<[|\uff5c]+(?:tool|python_tag|DSML|START_ACTION)[^<>\n]{0,40}>"
    r"|\bto=functions\.|functools(?=\[)|^Action: *(?=[\w-]+\s+Action Input:)"
)
_PAYLOAD = r"\s*(?:call:)?(?:[{\[<]|```|(?P<name>[\w-]+)\"?\s*(?:[{\[<>(]|json|Action Input))"
_CODE = r"```.*?(?:```|\Z)|`[^`\n]+`|^(?: {4}|\t)[^\n]*"
_BLOCK = r"```(?P<language>\w*)[ \t]*\n(?P<code>.*?)```"
_NAME = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?([\w.-]+)["']"""
_ARGUMENTS = (
    r"""["'](?:arguments|args|input|tool_input|action_input|params|parameters(?!"\s*:\s*\{\s*"type"))["']\s*:"""
)
_EXPRESSION = r"\[?(?:print\()?(?:\w+\.)?(?P<name>[\w-]+)(?:\((?:\w+ ?=|[{\"']).*\)\]?|(?::\d+)?\s?\{\".*\})"
_ELEMENT = r"<(?P<name>[\w-]+)>\s*[<{].*</(?P=name)>"
_EXPLAINS = (
    r"\b(?:examples?|for instance|looks? like|like this|such as|would|you can)\b|\be\.g\."
    r"|(?<!'ll )(?<!will )(?<!me )(?<!to )\b(?:format|schema)\b"
)
_MOST_PROSE = 300  # the most characters of text around a call that has no marker


def is_printed_call(text: str, tools: Collection[str]) -> bool:
    """False for a call that is quoted in an explanation, or that has no marker and names no available tool."""
    text = text.strip()
    if _is_marked(text, tools) or _is_bare_call(text, tools):
        return True
    if block := re.search(_BLOCK, text, re.DOTALL):
        code, prose = block["code"].strip(), text[: block.start()] + text[block.end() :]
        is_call = block["language"] in ("tool_code", "tool_call") or _is_marked(code, tools)
        is_call |= block["language"] in ("", "json", "xml") and _is_bare_call(code, tools)
    elif _is_bare_call(last := text.rpartition("\n")[2], tools):
        is_call, prose = True, text.removesuffix(last)
    else:  # JSON between a few words
        start, end = text.find("{"), text.rfind("}") + 1
        is_call = 0 <= start < end and text[start - 1] != "`" and _is_bare_call(text[start:end], tools)
        prose = text[:start] + text[end:]
    return is_call and len(prose) <= _MOST_PROSE and not re.search(_EXPLAINS, prose, re.IGNORECASE)


def _is_marked(text: str, tools: Collection[str]) -> bool:
    prose = re.sub(_CODE, lambda code: " " * len(code[0]), text, flags=re.DOTALL | re.MULTILINE)
    for mark in re.finditer(_MARKS, prose, re.IGNORECASE | re.MULTILINE):
        after = text[mark.end() : mark.end() + 300]
        if payload := re.match(_PAYLOAD, after):
            names = [payload["name"]] if payload["name"] else re.findall(r"[\w-]+", after)
            if mark.start() == 0 or any(name in tools for name in names):
                return True
    return False


def _is_bare_call(text: str, tools: Collection[str]) -> bool:
    if call := re.fullmatch(_EXPRESSION, text, re.DOTALL) or re.fullmatch(_ELEMENT, text, re.DOTALL):
        return call["name"] in tools
    is_json = text.startswith(("{", "[")) and text.endswith(("}", "]"))
    return is_json and bool(re.search(_ARGUMENTS, text)) and any(name in tools for name in re.findall(_NAME, text))


def may_become_printed_call(beginning: str) -> bool:
    """Whether a reply that begins like this may turn out to be a printed call, and should not be shown yet."""
    start = re.sub(r"\s+", "", beginning[:200])[:16].lower()
    openings = ("<tool", "<function", "<invoke", "<|", "<\uff5c", "[tool_", '{"name"', '[{"name"', '{"tool', "```tool")
    return start.startswith(openings) or any(opening.startswith(start) for opening in openings)
