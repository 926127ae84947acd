"""What a member may choose for a turn, a job or a task: nothing beyond what they were given."""

from collections.abc import Iterable

from msgspec.structs import replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import NotAllowedError
from turnkeeper.core.text import one_line
from turnkeeper.runtime.agent_builder import AgentBuilder
from turnkeeper.service.principal import Principal
from turnkeeper.store import spaces
from turnkeeper.store.protocol import Db

_FOR_ADMINS = {"agent": "a profile", "model": "a model", "tools": "the tools", "approvals": "the approvals"}
_LIMITS = ("max_steps", "max_seconds", "max_cost_usd")


def own_options(who: Principal, builder: AgentBuilder, wanted: TurnOptions, saved: TurnOptions | None) -> TurnOptions:
    """Return the options as this principal's. Whatever is in `saved` already may stay. Raises NotAllowedError."""
    if saved is None:
        wanted = replace(wanted, user=who.user, group=who.group)
    if wanted.agent is None and who.given.agent and wanted.space == who.space:
        wanted = replace(wanted, agent=who.given.agent)
    kept = (TurnOptions(), who.given, saved or who.given)

    def is_chosen(option: str) -> bool:
        return all(getattr(wanted, option) != getattr(one, option) for one in kept)

    if is_chosen("workspace") and not builder.may_work_in(wanted):
        raise NotAllowedError("The work of a member or a group stays in its own workspace. Leave the workspace out.")
    if who.is_admin:
        return wanted
    for option in filter(is_chosen, _FOR_ADMINS):
        raise NotAllowedError(f"Only an admin can choose {_FOR_ADMINS[option]}. Leave it out.")
    for limit in filter(is_chosen, _LIMITS):
        if (most := getattr(builder.profile(wanted), limit)) is not None and getattr(wanted, limit) > most:
            raise NotAllowedError(f"Only an admin can raise {limit} above {most:g}.")
    return wanted


async def check_targets(db: Db, who: Principal, targets: Iterable[str]) -> None:
    for target in () if who.is_admin else targets:
        if target not in who.targets and not await _is_own_chat(db, who, target):
            raise NotAllowedError(f'Only an admin can deliver to "{one_line(target, 80)}". Name a chat of your own.')


async def check_may_instruct(db: Db, who: Principal, saved: TurnOptions, targets: Iterable[str]) -> None:
    is_own = all(getattr(saved, option) in (None, getattr(who.given, option)) for option in _FOR_ADMINS)
    is_own &= saved.agent == who.given.agent
    if not (is_own and all([target in who.targets or await _is_own_chat(db, who, target) for target in targets])):
        advice = "Ask an admin, or make a new one."
        raise NotAllowedError(f"That runs with a profile, a model or a target that you cannot choose. {advice}")


async def _is_own_chat(db: Db, who: Principal, target: str) -> bool:
    held = await spaces.holder(db, target)
    return bool(held and held.space in (who.space, who.user) and (held.account or who.group) and not held.is_closed)
