"""Finds which of a call's needs are not yet allowed by the settings, the session or a person's remembered rules."""

from collections.abc import Awaitable, Callable, Collection
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.config.users import Space
from turnkeeper.core.entries import Exposure, Rule
from turnkeeper.core.exposure import NetworkHistory
from turnkeeper.core.messages import Call
from turnkeeper.sandbox.hosts import covered
from turnkeeper.tools.protocol import Need, Prepared, Tool


class Permissions(Struct, frozen=True):
    _history: NetworkHistory
    _system: str  # the system prompt
    _remembered: Callable[[], Awaitable[frozenset[Rule]]]  # read on each use, so that revoking a rule acts at once
    _space: Space

    def is_suspect(self, url: str) -> bool:
        return self._history.has_read_outside and not self._history.was_shown(url, self._system)

    def handed_on(self, text: str) -> Exposure:
        """The exposure for a job or task. It gets no hosts, since those were approved for this conversation only."""
        return replace(self._history.handed_on([text]), hosts=())

    async def hosts(self) -> Collection[str]:
        return self._hosts(await self._remembered())

    async def unmet(self, needs: list[Need]) -> list[Need]:
        if not any(need.rule for need in needs):
            return needs
        needs = [replace(one, rule=self._for_the_space(one.rule, one.widens)) if one.rule else one for one in needs]
        rules = await self._remembered()
        hosts = self._hosts(rules)

        def is_met(rule: Rule | None) -> bool:
            return rule is not None and (covered(rule.value, hosts) if rule.kind == "host" else rule in rules)

        return [need for need in needs if not is_met(need.rule)]

    def _hosts(self, rules: frozenset[Rule]) -> set[str]:
        own = (rule for rule in rules if rule.kind == "host" and rule == self._for_the_space(rule))
        return self._history.hosts | {rule.value for rule in own}

    def _for_the_space(self, rule: Rule, widens: bool = True) -> Rule:
        """A rule lifts a confined space's sandbox only if it was approved for that space, and so by an admin.

        The user's other rules may date from before they became a member, or from outside the group.
        """
        is_lifting = self._space.is_confined and (widens or rule.kind not in ("command", "call"))
        return replace(rule, space=self._space.name if is_lifting else "")


def needs_of(tool: Tool, call: Call, prepared: Prepared, approvals: Literal["always", "risky", "never"]) -> list[Need]:
    """Return the needs that count under `approvals`. If a tool with effects names none, the call itself is one."""
    if prepared.needs is not None:
        match approvals:
            case "always":
                return list(prepared.needs)
            case "risky":
                return [need for need in prepared.needs if need.why]
            case "never":
                return [need for need in prepared.needs if need.widens]
    if tool.repeatable or approvals != "always":
        return []
    arguments = msgspec.json.encode(msgspec.json.decode(call.arguments), order="sorted").decode()
    return [Need(None, Rule("call", f"{tool.name} {arguments}"))]
