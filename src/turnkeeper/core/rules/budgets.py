"""Limits on a turn. Usage is computed from the journal, so a restart does not reset it."""

from turnkeeper.core import answers, budgets
from turnkeeper.core.actions import Action, CallModel, DecisionContext, End
from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import Purpose
from turnkeeper.core.policy import OWN_HARDWARE
from turnkeeper.core.printed_calls import is_printed_call
from turnkeeper.core.state import State
from turnkeeper.core.text import count

SUMMARY_PROMPT = (
    "[This turn has used all of its steps, and no more tools can be called. Tell the user what you found and did, "
    "and what is left. Do not claim anything that you have not done.]"
)
_UNKNOWN_COST = (
    "Stopped, because a spending cap is set and the provider did not say what its reply cost. "
    "Set input_price and output_price for the model."
)


def step_limit(turn: State, context: DecisionContext) -> Action | None:
    max_steps = context.policy.max_steps
    if turn.steps < max_steps or turn.pieces:
        return None
    answer, summary = kept_answer(turn, context), turn.summary
    asked = summary and (summary.reply or summary.errors)
    if not (turn.draft.strip() or asked or cost_limit(turn, context) or time_limit(turn, context)):
        return CallModel(turn.endpoint, Purpose.SUMMARY)
    text = summary.reply.message.text if summary and summary.reply and summary.reply.enters_history else ""
    if text.strip() and not is_printed_call(text, context.policy.tools):
        answer = Answer(answers.whole(turn, context.policy, text), "summary")
    return End(Reason.STEP_LIMIT, answer, limit=count(max_steps, "step"), max_steps=max_steps)


def cost_limit(turn: State, context: DecisionContext) -> Action | None:
    policy, a_turn = context.policy, context.policy.max_cost_usd
    if balance := budgets.used_up(context.balances):
        with_amounts = budgets.may_show_amounts(balance.budget, turn.accepted, is_admin=not policy.admins)
        notice = budgets.stop_notice(balance, with_amounts=with_amounts)
        return End(Reason.COST_LIMIT, kept_answer(turn, context), notice=notice, used_up=balance)
    if a_turn is not None and turn.cost >= a_turn:
        return End(Reason.COST_LIMIT, kept_answer(turn, context), limit=f"${a_turn:g} a turn")
    is_free = policy.endpoint(turn.endpoint).provider in OWN_HARDWARE
    if turn.uncharged and not is_free and (a_turn is not None or policy.budgets):
        return End(Reason.COST_LIMIT, kept_answer(turn, context), notice=_UNKNOWN_COST)
    return None


def time_limit(turn: State, context: DecisionContext) -> Action | None:
    if seconds_left(turn, context) > 0:
        return None
    return End(Reason.TIME_LIMIT, kept_answer(turn, context), limit=count(context.policy.max_seconds, "second"))


def seconds_left(turn: State, context: DecisionContext) -> float:
    return context.policy.max_seconds - turn.seconds - max(context.now - turn.last_at, 0)


def kept_answer(turn: State, context: DecisionContext) -> Answer | None:
    """The answer to keep when a turn ends early: the draft, or else what the model has written so far."""
    if turn.draft.strip():
        return Answer(answers.whole(turn, context.policy, turn.draft), "draft")
    text = answers.whole(turn, context.policy, turn.text)
    return Answer(text, "partial") if text else None
