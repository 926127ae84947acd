"""Approving for always and denying with a reason, from Python."""

import pytest

from tests.support.cues import echo
from turnkeeper import Agent, Approval, Rule, Runtime, Status, TurnkeeperError, tool
from turnkeeper.testing import ScriptedModel, call


@tool
def pay(amount: int) -> str:
    """Pay the invoice."""
    return f"Paid {amount}."


def runtime(site, *amounts):
    lines = [line for amount in amounts for line in (call("pay", amount=amount), echo)]
    return Runtime(Agent(ScriptedModel(*lines), tools=[pay], approvals="always"), home=site.home)


async def test_always_holds_for_the_same_arguments_until_it_is_revoked(site):
    async with runtime(site, 1) as opened:
        turn = await opened.run("Pay.")
        assert turn.pending.rules == (Rule("call", 'pay {"amount":1}'),)
        await opened.decide(turn, approve=True, always=True)
        await opened.wait(turn)
    async with runtime(site, 1, 2) as opened:
        assert (await opened.run("Again.")).answer.text == "Echo Paid 1."
        assert (await opened.run("More.")).status is Status.WAITING
    async with runtime(site, 1) as opened:
        (approval,) = await opened.approvals()
        assert isinstance(approval, Approval) and (approval.user, approval.kind) == ("owner", "call")
        await opened.revoke(approval)
        assert (await opened.run("Again.")).status is Status.WAITING
        with pytest.raises(TurnkeeperError, match="no remembered approval"):
            await opened.revoke(approval.id)


async def test_wrong_arguments_are_refused_and_a_denial_gives_its_reason(site):
    async with runtime(site, 1) as opened:
        turn = await opened.run("Pay.")
        for arguments, problem in (
            ({"approve": True, "always": "no"}, "always must be bool, not str"),
            ({"approve": False, "always": True}, "Only an approval"),
            ({"approve": True, "answer": "Gently."}, "carries no answer"),
        ):
            with pytest.raises(TurnkeeperError, match=problem):
                await opened.decide(turn, **arguments)
        for wrong, problem in ((7, "approval must be str, not int"), ("\0\ud800", "no remembered approval")):
            with pytest.raises(TurnkeeperError, match=problem):
                await opened.revoke(wrong)
        await opened.decide(turn, approve=False, answer="It is paid already.")
        assert (await opened.wait(turn)).answer.text.endswith("The user says: It is paid already.")
