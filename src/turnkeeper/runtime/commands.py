"""Parses slash commands and yes/no replies for every kind of chat, and holds the commands that plugins add."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.spelling import nearest
from turnkeeper.core.turns import Decision
from turnkeeper.system.threads import in_thread

_SLASHED = re.compile(r"/([A-Za-z][\w-]{0,40})(?:\s+(.*))?", re.DOTALL)
_MARK = re.compile("[.-]")
_YES = (
    "y|yes|yeah|yep|yup|ok|okay|sure|approve|approved|allow|go ahead|go for it|do it|proceed|confirm|confirmed|always"
    "|ja|oui|si|sí|sì|sim|tak|evet|да|так|是|是的|好|好的|はい|네|نعم|👍|✅|:+1:|:thumbsup:"
    "|✔|👌|:white_check_mark:|:heavy_check_mark:|:ok_hand:"
)
_NO = (
    "n|no|nope|nah|deny|denied|reject|don't|do not|don't do it|do not do it"
    "|nein|non|nee|nej|nei|não|nie|hayır|нет|ні|不|不要|否|いいえ|아니요|لا|👎|❌|:-1:|:thumbsdown:|:x:"  # noqa: RUF001
)
_COURTESY = r"(?:(?:please|pls|thanks|thank you|thx) )*"
_ORNAMENTS = re.compile(r"[.,!¡\u3002\uff01\ufe0f\U0001f3fb-\U0001f3ff]|:skin-tone-\d:")  # and emoji modifiers
_LONGEST_VERDICT = 40


class Typed(NamedTuple):
    name: str
    as_typed: str  # the name before an alias was resolved
    arguments: str


def command_in(text: str, aliases: Mapping[str, str]) -> Typed | None:
    """Parse a slash command. Returns None for any other text, including a path such as /etc/hosts."""
    if found := _SLASHED.fullmatch(text):
        return Typed(canonical(found[1], aliases), found[1], (found[2] or "").strip())
    return None


def verdict_in(text: str) -> bool | None:
    """True for a plain yes, such as "ok, do it please", and False for a plain no. "Yes, but" and "yes?" are neither."""
    if len(text) > _LONGEST_VERDICT:
        return None
    words = "".join(f"{word} " for word in _words(text))
    for verdict, phrases in ((True, _YES), (False, _NO)):
        if re.fullmatch(f"{_COURTESY}(?:(?:{phrases.replace('+', '[+]')}) {_COURTESY})+", words):
            return verdict
    return None


def decision_in(text: str) -> Decision | None:
    """Turn a plain yes or no into a decision. "Always" and "yes, always" approve for always."""
    approve = verdict_in(text)
    return None if approve is None else Decision(approve, always="always" in _words(text))


def approval_with(arguments: str) -> Decision:
    """Parse /approve. Text other than "always" is refused: it may be a condition, which an approval cannot carry."""
    if arguments and _words(arguments) != ["always"]:
        raise InvalidInputError(
            'Nothing was approved: only "always" may follow /approve. Send /approve, /approve always or /deny REASON.'
        )
    return Decision(approve=True, always=bool(arguments))


def denial_with(reason: str) -> Decision:
    return Decision(approve=False, answer=reason or None)


def _words(text: str) -> list[str]:
    return _ORNAMENTS.sub(" ", text.lower().replace("\u2019", "'")).split()


def canonical(name: str, aliases: Mapping[str, str]) -> str:
    return aliases.get(name.lower(), name.lower())


def skill_named(name: str, skills: Collection[str]) -> str:
    """The one of `skills` that a command names, or "". Telegram allows no dashes, so `_` stands for any mark."""
    if (name := name.lower()) in skills:
        return name
    return next((one for one in skills if _MARK.sub("_", one) == _MARK.sub("_", name)), "")


def no_such_command(name: str, known: Iterable[str]) -> str:
    advice = f"Did you mean /{close}?" if (close := nearest(name, known)) else "/help lists them."
    return f"There is no command /{name}. {advice}"


class Added(NamedTuple):
    summary: str
    run: Callable[[str], Awaitable[str | None]]  # given the text after the command; it never raises


class Commands(Struct):
    added: dict[str, Added] = field(default_factory=dict)
    # The skills that a turn with these options can call as `/NAME`, each with its description. A chat sends such a line
    # as an ordinary message. This reads files, so call it outside transactions.
    skills: Callable[[TurnOptions], Mapping[str, str]] = lambda options: {}
    # Given the options, a message's text and its context, returns the context with the skill that the text calls, if
    # any. It raises InvalidInputError for a skill that cannot be used, such as a disabled one. This reads files too.
    with_skill: Callable[[TurnOptions, str, str], str] = lambda options, text, context: context
    # Called with the command, the origin and the user. Returns the command to run, or a reply to send instead.
    gate: Callable[[Typed, str, str], Awaitable[Typed | str]] | None = None

    async def context_for(self, options: TurnOptions, text: str, context: str) -> str:
        """`with_skill`, off the event loop. Most messages call no skill, and need no thread."""
        arguments = options, text, context
        return await in_thread(self.with_skill, *arguments) if text.startswith("/") else self.with_skill(*arguments)

    async def check(self, typed: Typed, origin: str, user: str) -> Typed | str:
        return await self.gate(typed, origin, user) if self.gate else typed
