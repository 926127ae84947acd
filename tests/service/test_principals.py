"""What a member's principal can reach, whichever interface it comes from."""

import inspect

import pytest

from turnkeeper.core.entries import Sender
from turnkeeper.core.errors import ConflictError, NotAllowedError, NotFoundError
from turnkeeper.core.turns import Decision
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.submission import Submission
from turnkeeper.testing import ScriptedModel, call
from turnkeeper.views.recall import Found


@pytest.fixture
async def acting(site):
    """Gives the service of a member in a direct chat or a group, or the owner's. Every turn waits for an approval."""
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(ScriptedModel(lambda _: call("write_file", path="note", content="Text.")))

    def service(user=None, group=""):
        member = Principal("chat", user, group, is_admin=False, is_scoped=True, account=user, session=group or user)
        return Service(client.gateway.engine, member if user else Principal("chat"))

    return service


async def waiting(service):
    who = service.principal
    message = Submission(text="Write.", session=who.session, sender=Sender(who.account), can_ask=True)
    return await service.wait((await service.submit(message)).turn)


async def test_no_method_reaches_another_users_things(acting):
    turn, stranger = await waiting(acting("ada")), acting("bo")
    arguments = {
        "turn": turn.id,
        "session": "ada",
        "name": "ada",
        "user": "ada",
        "decision": Decision(approve=True),
        "pending": turn.pending.id,
        "wanted": TurnFilter("ada"),
        "features": (),
        "limit": 10,
        "column": "model",
        "starts": 0,
        "ends": 1,
        "after": None,
        "status": None,
        "target": None,
    }
    make_their_own = {"submit", "submit_and_show", "admit", "stop_by_key", "attaching"}
    touch_nothing = {"within", "checked", "own_options", "check_may_instruct", "workspace_of"}
    methods = [name for name, _ in inspect.getmembers(Service, inspect.isfunction) if not name.startswith("_")]
    for name in sorted(set(methods) - make_their_own - touch_nothing):
        method = getattr(stranger, name)
        required = [one.name for one in inspect.signature(method).parameters.values() if one.default is one.empty]
        try:
            found = method(**{one: arguments.get(one, "x") for one in required})
            found = (
                await anext(found, None)
                if inspect.isasyncgen(found)
                else await found
                if inspect.isawaitable(found)
                else found
            )
        except (NotFoundError, NotAllowedError):
            continue
        assert not found or found in (([], None), Found([], {})), f"{name} let a stranger in"
    assert await acting().turns(TurnFilter(), 10) == [turn]


async def test_a_list_holds_the_group_or_in_private_the_users_own_turns(acting):
    own, others = await waiting(acting("ada", "group")), await waiting(acting("bo"))
    assert await acting().turns(TurnFilter(), 10) == [others, own]
    assert await acting("bo", "group").turns(TurnFilter(), 10) == [own]
    assert await acting("bo", "group").turns(TurnFilter("bo"), 10) == []
    assert await acting("ada").turns(TurnFilter(), 10) == [own]
    assert await acting("ada").turns(TurnFilter(person="bo"), 10) == []
    assert await acting("ada").turn(own.id) == own
    with pytest.raises(NotFoundError):
        await acting("bo", "group").turn(others.id)


async def test_anybody_in_a_group_may_stop_a_turn_but_only_its_sender_decides(acting):
    turn, neighbour = await waiting(acting("ada", "group")), acting("bo", "group")
    with pytest.raises(ConflictError, match="Only the person"):
        await neighbour.decide(turn.id, turn.pending.id, Decision(approve=True))
    await neighbour.stop(turn.id)
    assert (await neighbour.ended(turn.id)).reason == "user_stop"


async def test_a_remembered_approval_is_seen_and_revoked_only_by_its_user_or_an_admin(acting):
    turn = await waiting(ada := acting("ada", "group"))
    await ada.decide(turn.id, turn.pending.id, Decision(approve=True, always=True))
    (approval,), _ = await acting().approvals(10)
    assert await acting("bo", "group").approvals(10) == ([], None)
    with pytest.raises(NotFoundError):
        await acting("bo", "group").revoke(approval.id)
    assert await ada.revoke(approval.id) == approval


async def test_a_turn_that_is_admitted_within_a_transaction_goes_if_that_fails(acting):
    service = acting()

    async def fail(db):
        await service.within(db).admit(Submission(text="Hello."))
        raise ConflictError

    with pytest.raises(ConflictError):
        await service.engine.store.write(fail)
    assert await service.turns(TurnFilter(), 10) == []
