"""From the settings, and what was chosen for a turn, to the numbers that the rules read."""

from collections.abc import Mapping

from turnkeeper.config.settings import AgentSettings, Settings
from turnkeeper.core.entries import Choices
from turnkeeper.core.policy import Endpoint, Guardrail, Policy
from turnkeeper.runtime.gates import Gates
from turnkeeper.tools.protocol import Tool

_SHELLS = frozenset({"terminal", "process"})
_BOOKKEEPING = frozenset({"memory", "skill_manage"})


def policy_for(
    settings: Settings,
    agent: AgentSettings,
    choices: Choices,
    *,
    endpoints: tuple[Endpoint, ...],
    tools: Mapping[str, Tool],
    gates: Gates,
    fixed_tokens: int,
) -> Policy:
    return Policy(
        endpoints=endpoints,
        fixed_tokens=fixed_tokens,
        repeatable=frozenset(name for name, tool in tools.items() if tool.repeatable),
        tools=frozenset(tools),
        shells=_SHELLS,
        bookkeeping=_BOOKKEEPING,
        max_steps=choices.max_steps or agent.max_steps,
        max_seconds=agent.max_seconds if choices.max_seconds is None else choices.max_seconds,
        max_cost_usd=agent.max_cost_usd if choices.max_cost_usd is None else choices.max_cost_usd,
        daily_cost_usd=agent.daily_cost_usd,
        verify_nudges=agent.verify_nudges if agent.verify_on_stop and "terminal" in tools else 0,
        review_nudges=agent.review_nudges if gates.review else 0,
        acknowledgement_nudges=agent.acknowledgement_nudges,
        repeats=Guardrail(agent.repeats_warn, agent.repeats_halt),
        failures=Guardrail(agent.failures_warn, agent.failures_halt),
        briefed=gates.brief is not None,
        rewritten=gates.answer is not None,
        continuations=agent.continuations,
        empty_retries=agent.empty_retries,
        compaction=agent.compaction and endpoints[0].provider != "proxy",
        approvals=choices.approvals or settings.tools.approvals,
        approval_seconds=settings.tools.approval_seconds,
        max_crashes=settings.recovery.max_crashes,
        expire_seconds=settings.recovery.expire_seconds,
    )
