"""What a principal that is confined to a session can reach."""

import inspect

import pytest

from turnkeeper.core.entries import Sender, TurnOptions
from turnkeeper.core.errors import ConflictError, NotFoundError
from turnkeeper.core.turns import Decision
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.submission import Submission
from turnkeeper.testing import ScriptedModel, call


@pytest.fixture
async def acting(site):
    """Gives the service of a user in a session. Every turn waits for an approval."""
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(ScriptedModel(lambda _: call("write_file", path="note", content="Text.")))
    return lambda *who, **more: Service(client.gateway.engine, Principal("chat", *who, **more))


async def waiting(service):
    who = service.principal
    message = Submission(
        text="Write.", session=who.session, sender=Sender(who.user), options=TurnOptions(user=who.name), can_ask=True
    )
    return await service.wait((await service.submit(message)).turn)


async def test_no_method_reaches_another_session(acting):
    turn, stranger = await waiting(acting("1", "theirs")), acting("2", "mine", is_private=True)
    arguments = {
        "turn": turn.id,
        "session": "theirs",
        "name": "theirs",
        "submission": Submission(text="Hello.", session="theirs"),
        "decision": Decision(approve=True),
        "pending": turn.pending.id,
        "wanted": TurnFilter("theirs"),
    }
    narrowed, touch_nothing = {"turns", "approvals"}, {"within", "checked"}
    methods = [name for name, _ in inspect.getmembers(Service, inspect.isfunction) if not name.startswith("_")]
    for name in sorted(set(methods) - narrowed - touch_nothing):
        method = getattr(stranger, name)
        required = [one.name for one in inspect.signature(method).parameters.values() if one.default is one.empty]
        with pytest.raises(NotFoundError):
            await method(**{one: arguments.get(one, "x") for one in required})
            pytest.fail(f"{name} let a stranger in")
    assert await acting().turns(TurnFilter(), 10) == [turn]


async def test_a_list_holds_the_session_or_in_private_the_users_own_turns(acting):
    own, others = await waiting(acting("1", "group")), await waiting(acting("2", "elsewhere"))
    assert await acting().turns(TurnFilter(), 10) == [others, own]
    assert await acting("2", "group").turns(TurnFilter(), 10) == [own]
    assert await acting("2", "group").turns(TurnFilter("elsewhere"), 10) == []
    assert await acting("1", "direct", is_private=True).turns(TurnFilter(), 10) == [own]
    assert await acting("1", "direct", is_private=True).turns(TurnFilter(sender="chat:2"), 10) == []
    assert await acting("1", "direct", is_private=True).turn(own.id) == own


async def test_anybody_in_a_session_may_stop_a_turn_but_only_its_sender_decides(acting):
    turn, neighbour = await waiting(acting("1", "group")), acting("2", "group")
    with pytest.raises(ConflictError, match="Only the person"):
        await neighbour.decide(turn.id, turn.pending.id, Decision(approve=True))
    await neighbour.stop(turn.id)
    assert (await neighbour.ended(turn.id)).reason == "user_stop"


async def test_a_remembered_approval_is_seen_and_revoked_only_by_its_owner_or_the_operator(acting):
    turn = await waiting(owner := acting("1", "group"))
    await owner.decide(turn.id, turn.pending.id, Decision(approve=True, always=True))
    (approval,), _ = await acting().approvals(10)
    assert await acting("2", "group").approvals(10, user="chat:1") == ([], None)
    with pytest.raises(NotFoundError):
        await acting("2", "group").revoke(approval.id)
    assert await owner.revoke(approval.id) == approval


async def test_a_turn_that_is_admitted_within_a_transaction_goes_if_that_fails(acting):
    service = acting()

    async def fail(db):
        await service.within(db).admit(Submission(text="Hello."))
        raise ConflictError

    with pytest.raises(ConflictError):
        await service.engine.store.write(fail)
    assert await service.turns(TurnFilter(), 10) == []
