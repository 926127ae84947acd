"""Turns the review of a command into the needs that a person has to approve."""

import re
import shlex
from collections.abc import Iterator, Mapping

from turnkeeper.core.entries import Rule
from turnkeeper.tools.protocol import ForbiddenError, Need
from turnkeeper.tools.shell.command_lists import is_allowed, is_denied
from turnkeeper.tools.shell.harm import Bounds
from turnkeeper.tools.shell.looking import only_looks
from turnkeeper.tools.shell.risk import Part, Review
from turnkeeper.tools.shell.words import PIPE_FILE, UNKNOWN, VARIABLE

_NO_SANDBOX = "no sandbox works on this machine, and it does more than look at what tools may read"


def of_the_deny_list(review: Review, denied: list[list[str]]) -> Iterator[Need]:
    """Raise ForbiddenError for a denied command. A command that might be denied needs approval every time."""
    verdicts = {shlex.join(entry): {is_denied(call, entry, UNKNOWN) for call in review.calls} for entry in denied}
    for entry in (entry for entry, found in verdicts.items() if "yes" in found):
        raise ForbiddenError(f"the user's settings deny `{entry}`. Nothing was run. Do not try it in another way.")
    if unsure := [entry for entry, found in verdicts.items() if "maybe" in found or review.is_opaque]:
        yield Need(f"it cannot be told from a command that the settings deny, such as `{unsure[0]}`", widens=True)


def of_the_parts(
    review: Review, whole: Rule, allowed: list[list[str]], bounds: Bounds, environment: Mapping[str, str]
) -> Iterator[Need]:
    """Yield each part's need. `whole` is the whole command's rule, used for a part that depends on the rest."""
    for part in review.parts:
        has_input = bool(part.command.piped or part.command.input or part.command.reads)
        is_listed = is_allowed(part.words, allowed, has_input=has_input)
        if is_listed and not part.writes:
            continue
        why = part.write_risk or (None if is_listed else part.risk)
        if not why and bounds.kind == "none" and not only_looks(part, bounds.policy, environment):
            why = _NO_SANDBOX
        yield Need(why, _rule(part, is_risky=why is not None) or whole)


def _rule(part: Part, *, is_risky: bool) -> Rule | None:
    command = part.command
    texts = (*part.words, *part.writes, *command.reads)
    is_fed = command.piped or any("$" in text for text in texts)  # a script among its words may hold a variable
    depends_on_the_rest = command.input or command.is_unparsed or (is_risky and is_fed) or PIPE_FILE in texts
    if depends_on_the_rest or part.folder is None or any(UNKNOWN in text or VARIABLE.search(text) for text in texts):
        return None

    def spelled(word: str) -> str:
        is_bare = re.fullmatch(r"[\w@%+=:,./~-]+", word) or (word in command.globs and not re.search(r"\s", word))
        return word if is_bare else shlex.quote(word)

    reads = [f"< {spelled(path)}" for path in command.reads]
    writes = [f"{'>>' if path in command.appends else '>'} {spelled(path)}" for path in part.writes]
    return Rule("command", " ".join([*map(spelled, part.words), *reads, *writes]), part.folder)
