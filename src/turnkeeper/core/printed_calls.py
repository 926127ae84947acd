"""A tool call that came as text, because the model or its server did not put it where calls go."""

import re
from collections.abc import Collection

from turnkeeper.core.wording import is_acknowledgement

# How the chat templates of the common model families mark a call.
_MARKS = (
    r"<(?:\w+:)?(?:tool_?calls?|tool_use|tool_code|function_?calls?)\b|<function(?:=| name=)|<invoke name="
    r"|\[TOOL_(?:CALLS?|REQUEST)\]"
    r"|<[|\uff5c]+(?:tool[_\u2581 ]?call|python_tag|DSML)|\bto=functions\.|functools\["
)
_CODE = r"```.*?(?:```|\Z)|`[^`\n]+`"
_BLOCK = r"```(?P<language>\w*)\s*\n(?P<code>.*?)\n?```"
_NAME = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?([\w.-]+)["']"""
_ARGUMENTS = (
    r"""["'](?:arguments|args|input|tool_input|action_input|params)["']\s*:|["']parameters["']\s*:(?!\s*\{\s*"type")"""
)
_EXPRESSION = r"\[?(?:print\()?(?:\w+\.)?([\w-]+)\((?:\w+\s*=|\{).*\)\]?"
_LONGEST_LEAD = 200  # characters of narration ahead of a call that has no mark


def is_printed_call(text: str, tools: Collection[str]) -> bool:
    """A call that is quoted in an explanation, or that names no tool on offer and has no mark, is ordinary text."""
    text = text.strip()
    prose = re.sub(_CODE, "", text, flags=re.DOTALL).strip() if "`" in text else text
    if mark := re.search(_MARKS, prose, re.IGNORECASE):
        after = prose[mark.end() :]
        is_named = any(word in tools for word in re.findall(r"[\w-]+", after[:200]))
        return bool(re.search(r"[{(=]|<\w", after[:200])) and (is_named or mark.start() == 0)
    if block := re.fullmatch(_BLOCK, text, re.DOTALL):
        return block["language"] in ("tool_code", "tool_call") or is_printed_call(block["code"], tools)
    lead, _, rest = text.partition("\n")
    if (block := re.fullmatch(_BLOCK, rest.strip(), re.DOTALL)) and is_acknowledgement(lead):
        rest = block["code"]
    return _is_bare_call(text, tools) or (len(lead) <= _LONGEST_LEAD and _is_bare_call(rest.strip(), tools))


def _is_bare_call(text: str, tools: Collection[str]) -> bool:
    if expression := re.fullmatch(_EXPRESSION, text, re.DOTALL):
        return expression[1] in tools
    is_json = text.startswith(("{", "[")) and text.endswith(("}", "]"))
    return is_json and bool(re.search(_ARGUMENTS, text)) and any(name in tools for name in re.findall(_NAME, text))


def may_become_printed_call(beginning: str) -> bool:
    """Whether a reply that begins so had better not be shown yet."""
    start = re.sub(r"\s+", "", beginning[:200])[:16].lower()
    openings = ("<tool", "<function", "<invoke", "<|", "<\uff5c", "[tool_", '{"name"', '[{"name"', '{"tool', "```tool")
    return start.startswith(openings) or any(opening.startswith(start) for opening in openings)
