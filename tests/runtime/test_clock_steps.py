"""NTP or a person sets the wall clock, and nothing ends early or waits too long for it."""

import pytest

from tests.support.cues import Held
from tests.support.gateway import until
from turnkeeper.testing import ScriptedModel, VirtualClock, call, fail

DAYS = [2 * 86_400, -2 * 86_400]


class SteppingClock(VirtualClock):
    error = readings = 0

    async def is_read_again(self):
        """Often enough for the engine's watchdog to have made its round."""
        before = self.readings
        await until(lambda: self.readings > before + 4)

    def now(self):
        self.readings += 1
        return super().now() + self.error

    async def sleep_until(self, instant):
        await super().sleep_until(instant - self.error)


@pytest.fixture
def clock():
    return SteppingClock()


async def passing(clock, seconds, look):
    """Let at most that long pass, until `look` is true."""
    end = clock.monotonic() + seconds

    async def later():
        clock.advance(min(seconds / 20, end - clock.monotonic()))
        return await look()

    return await until(later)


@pytest.mark.parametrize("step", DAYS)
async def test_a_running_turn_keeps_its_time_and_its_request_does_not_expire(site, clock, step):
    model = ScriptedModel(held := Held(call("clarify", question="Which?")), "Done.")
    client = await site.serve(model, clock=clock)
    turn = await client.submit()
    await held.reached()
    clock.error = step
    await clock.is_read_again()
    held.release()
    await client.post(
        f"/v1/turns/{turn['id']}/decision", {"pending": (await client.wait(turn))["pending"]["id"], "answer": "A"}
    )
    assert (await client.ended(turn))["reason"] == "answered"


@pytest.mark.parametrize("step", DAYS)
async def test_a_request_waits_its_hour_and_no_longer(site, clock, step):
    client = await site.serve(
        ScriptedModel(call("clarify", question="Which?"), call("clarify", question="Or?"), "Done."), clock=clock
    )
    answered = await client.wait(await client.submit())
    ignored = await client.wait(await client.submit())
    clock.error = step
    await client.post(f"/v1/turns/{answered['id']}/decision", {"pending": answered["pending"]["id"], "answer": "A"})
    clock.advance(3601)
    assert (await client.ended(ignored))["reason"] == "answered"


async def test_a_step_back_stalls_no_delivery_retry_or_interval(site, receiver, clock):
    receiver.status = 503
    client = await site.serve(ScriptedModel("One.", fail("unavailable"), "Two."), clock=clock)
    await client.post("/v1/jobs", {"name": "tick", "prompt": "Tick.", "schedule": "every 10m"})
    turn = await client.run(deliver=["webhook:out"])
    await until(lambda: receiver.attempts)
    clock.error, receiver.status = -86_400, 200

    async def all_went_on():
        return receiver.turns and await client.listed("/v1/turns?origin=cron&reason=answered")

    await passing(clock, 900, all_went_on)
    assert receiver.turns[0]["id"] == turn["id"]


async def test_a_job_saved_just_after_a_step_back_keeps_its_time(site, clock):
    client = await site.serve(ScriptedModel("Tick."), clock=clock)
    before = await client.post("/v1/jobs", {"name": "before", "prompt": "Tick.", "schedule": "2h"})
    await until(lambda: client.gateway.leads), await clock.is_read_again()
    clock.error = -3600
    after = await client.post("/v1/jobs", {"name": "after", "prompt": "Tick.", "schedule": "30m"})

    async def is_moved():
        return (await client.get(f"/v1/jobs/{before['id']}"))["next_run_at"] == "2026-01-01T10:00:00.000Z"

    await until(is_moved)
    assert (await client.get(f"/v1/jobs/{after['id']}"))["next_run_at"] == after["next_run_at"]
