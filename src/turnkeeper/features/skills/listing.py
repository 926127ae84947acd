"""The lists of skills that the model reads: in the system prompt, and from `skill_view`."""

import bisect
import functools
import itertools
import logging
from collections.abc import Sequence

from turnkeeper.core.text import size
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import Skills
from turnkeeper.runtime.agent_builder import ResolvedAgent
from turnkeeper.tools.paging import start_of

log = logging.getLogger(__name__)

_SHARE_OF_THE_WINDOW = 0.08
_BYTES_A_TOKEN = 4
_MOST_BYTES = 80_000  # Every request pays for the list, however large the window is.
_SHORTEST_DESCRIPTION = 60  # bytes. Less says no more than the name does.
_HEADING = "Skills. If one fits the task, load it with skill_view before you begin:"
_THE_REST = "Without a name, skill_view describes them all in full, or those that match its query."


def for_the_prompt(skills: Skills, agent: ResolvedAgent) -> str:
    for skill in skills.all.values():
        if skill.problem and not skill.is_disabled:
            _warn_once(f"A skill is skipped. {skill.problem}")
        elif skill.warning and not skill.is_disabled:
            _warn_once(skill.warning)
    offered = [skill for skill in skills.usable if _suits(skill, agent)]
    window = min(endpoint.context_window for endpoint in agent.policy.endpoints)
    return _within(offered, min(int(window * _SHARE_OF_THE_WINDOW * _BYTES_A_TOKEN), _MOST_BYTES)) if offered else ""


@functools.lru_cache(maxsize=4096)
def _warn_once(warning: str) -> None:
    log.warning("%s", warning)


def _suits(skill: Skill, agent: ResolvedAgent) -> bool:
    has = agent.tools.__contains__
    is_needed = not (skill.is_only_for_people or any(map(has, skill.replaced_by_tools)))
    return is_needed and all(map(has, skill.required_tools))


def _within(skills: Sequence[Skill], budget: int) -> str:
    """The longest descriptions are cut first, all to one length. Then only names are given, as many as fit."""
    sizes = [size(skill.description) for skill in skills]
    room = budget - sum(size(f"- {skill.name}: \n") for skill in skills)
    if sum(sizes) <= room:
        return "\n".join([_HEADING, *map(_line, skills)])
    most = bisect.bisect(range(max(sizes)), room, key=lambda most: sum(min(one, most) for one in sizes)) - 1
    if most >= _SHORTEST_DESCRIPTION:
        return "\n".join([_HEADING, *(_line(skill, most) for skill in skills), _THE_REST])
    fitting = bisect.bisect(list(itertools.accumulate(size(skill.name) + 2 for skill in skills)), budget)
    more = [f"and {len(skills) - fitting:,} more"] if fitting < len(skills) else []
    return f"{_HEADING} {', '.join([*(skill.name for skill in skills[:fitting]), *more])}\n{_THE_REST}"


def _line(skill: Skill, most_bytes: int = _MOST_BYTES) -> str:
    if size(skill.description) <= most_bytes:
        return f"- {skill.name}: {skill.description}"
    return f"- {skill.name}: {start_of(skill.description, most_bytes - size('…'))}…"


def in_full(skills: Sequence[Skill], query: str, room: int) -> str:
    """Whole descriptions, the best matches of the query first. A list of several pages begins with the names."""
    skills = [skill for skill in skills if not skill.is_only_for_people]
    if words := query.casefold().split():
        hits = {skill.name: sum(word in _searched(skill) for word in words) for skill in skills}
        skills = sorted((skill for skill in skills if hits[skill.name]), key=lambda skill: -hits[skill.name])
    lines = "\n".join(map(_line, skills)) or ("No skill has any of those words." if words else "There are none.")
    if words or size(lines) <= room:
        return lines
    return f"The skills are {', '.join(skill.name for skill in skills)}.\nSearch them with query, or read on.\n{lines}"


def _searched(skill: Skill) -> str:
    return f"{skill.name} {skill.description}".casefold()
