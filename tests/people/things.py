"""A model that does as it is told, and one of everything that a user can have."""

import json

from tests.support import blobs
from turnkeeper.core.messages import User
from turnkeeper.testing import call


def do(tool, **arguments):
    """A message that makes `obey` call the tool."""
    return "DO " + json.dumps([tool, arguments])


def obey(request):
    """Makes the call that a message asks for, and answers with its result. Any other message is echoed."""
    last = request.messages[-1]
    if not isinstance(last, User):
        return f"Result: {last.text}"
    orders = [line.removeprefix("DO ") for line in last.text.splitlines() if line.startswith("DO ")]
    if not orders:
        return f"Echo {last.text.splitlines()[-1]}"
    tool, arguments = json.loads(orders[0])
    return call(tool, **arguments)


def seen_by_model(request):
    return "\n".join([request.system, *(message.text for message in request.messages)])


def skill(name, text):
    return f"---\nname: {name}\ndescription: About {text}\n---\n{text}\n"


async def furnish(owner, user, secret):
    """Gives the user things that all hold `secret`, and returns their ids. It needs `approvals = "always"`."""

    async def approved(tool, *, always=False, **arguments):
        turn = await owner.wait(await owner.submit(do(tool, **arguments), user=user))
        await owner.approve(turn, always=always)
        assert "Error" not in (await owner.ended(turn))["answer"]["text"]

    await approved("memory", action="add", target="user", content=secret)
    await approved(
        "skill_manage",
        action="create",
        name=f"of-{user}",
        content=skill(f"of-{user}", secret) if user != "owner" else skill("of-owner", "Shared."),
    )
    await approved("write_file", always=True, path=f"{secret}.txt", content=secret)
    ended = await owner.run(
        secret, user=user, session=f"diary-of-{user}", key=f"key-of-{user}", deliver=["webhook:out"]
    )
    dead = await owner.delivered(ended, "dead")
    waiting = await owner.wait(await owner.submit(do("write_file", path="other", content=secret), user=user))
    job = await owner.post("/v1/jobs", {"prompt": secret, "schedule": "@yearly", "user": user})
    run = await owner.ended(await owner.post(f"/v1/jobs/{job['id']}/run", None, {"Idempotency-Key": f"key-of-{user}"}))
    task = await owner.post("/v1/tasks", {"title": secret, "triage": True, "user": user})
    await owner.post(f"/v1/tasks/{task['id']}/comments", {"text": secret})
    upload = await blobs.upload(owner, secret.encode(), f"{secret}.txt", user=user)
    sent = await owner.run(do("send_file", path=f"{secret}.txt"), user=user)
    return {
        "upload": upload,
        "sent file": sent["answer"]["files"][0]["id"],
        "user": user,
        "turn": ended["id"],
        "response": f"resp_{ended['id']}",
        "cursor": f"{ended['id']}.1",
        "session": ended["session"],
        "stored session": f"{user}\x1f{ended['session']}",
        "unnamed session": waiting["session"],
        "idempotency key": f"key-of-{user}",
        "waiting turn": waiting["id"],
        "pending": waiting["pending"]["id"],
        "delivery": dead["deliveries"][0]["id"],
        "approval": (await owner.listed(f"/v1/approvals?user={user}"))[0]["id"],
        "job": job["id"],
        "job's session": run["session"],
        "task": task["id"],
        "key": (await owner.post("/v1/keys", {"user": user}))["id"],
    }
