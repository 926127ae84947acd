"""The reply to /skills."""

import re
from collections.abc import Mapping

from turnkeeper.core.text import one_line

_MOST_DESCRIBED, _MOST_NAMED = 30, 200


def skill_list(skills: Mapping[str, str], query: str, channel: str) -> str:
    """The skills that have every word of the query. A long list has only names, so that it does not flood the chat."""
    words = query.casefold().split()
    found = {
        re.sub("[.-]", "_", name) if channel == "telegram" else name: description  # There a tap then sends it.
        for name, description in skills.items()
        if all(word in f"{name} {description}".casefold() for word in words)
    }
    if not found:
        return "No skill has those words." if skills else "There are no skills."
    if len(found) <= _MOST_DESCRIBED:
        return "\n".join(f"/{name}: {one_line(description, 120)}" for name, description in found.items())
    names = ", ".join(f"/{name}" for name in list(found)[:_MOST_NAMED])
    more = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
    return f"{names}{more}\n\nFor descriptions, send /skills WORD."
