"""Doing what `decide` asks for, and noting what came of it."""

import asyncio
import functools
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from turnkeeper.core import windows
from turnkeeper.core.actions import Brief, CallModel, End, Note, Review, RunTools, Vet, Wait, Work
from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import (
    Briefed,
    Entry,
    Faulted,
    Interrupted,
    Nudge,
    Nudged,
    Outcome,
    Purpose,
    Recalled,
    Relayed,
    Replied,
    Requested,
    Reviewed,
    Rule,
    ToolFinished,
    ToolStarted,
)
from turnkeeper.core.messages import Call
from turnkeeper.core.replies import Fault, FaultKind, Relay, Reply
from turnkeeper.core.rules.budgets import SUMMARY_PROMPT
from turnkeeper.core.rules.compaction import COMPACTION_PROMPT, record_to_condense
from turnkeeper.core.rules.gates import is_gated
from turnkeeper.core.text import clean
from turnkeeper.core.transcript import with_last_word
from turnkeeper.models.protocol import Request
from turnkeeper.runtime.agent_builder import Kit
from turnkeeper.runtime.gates import Scene
from turnkeeper.runtime.services import Preview, Services
from turnkeeper.runtime.transcript_cache import History
from turnkeeper.runtime.turn.cancellation import Leash
from turnkeeper.runtime.turn.journal_writer import Scribe
from turnkeeper.runtime.turn.permissions import Permissions
from turnkeeper.runtime.turn.remote import handover
from turnkeeper.runtime.turn.tool_executor import Caller
from turnkeeper.store import approvals
from turnkeeper.store.claims import Claim

log = logging.getLogger(__name__)


class Performer:
    __slots__ = ("_caller", "_claim", "_leash", "_now", "_scene", "_scribe", "_services", "history", "kit")

    def __init__(
        self, services: Services, claim: Claim, scribe: Scribe, leash: Leash, kit: Kit, history: History
    ) -> None:
        self.kit, self.history = kit, history
        self._services, self._claim, self._scribe, self._leash = services, claim, scribe, leash
        self._now = scribe.clock.now
        accepted, position = scribe.turn.accepted, claim.position
        self._scene = Scene(
            position.turn, position.session, claim.origin, kit.policy.endpoints[0].model, accepted.sender
        )
        remembered = functools.partial(_remembered, services, scribe)
        permissions = Permissions(history.transcript.network, kit.system, remembered)
        self._caller = Caller(services, kit, self._scene, accepted, scribe.clock, permissions)

    async def perform(self, action: Work) -> None:
        match action:
            case CallModel():
                await self._call_model(action)
            case Vet():
                await self._vet(action.call)
            case RunTools():
                await self._run_tools(action.calls)
            case Note():
                self._scribe.note(action.entry)
            case Wait():
                if await self._commit():
                    await self._leash.run(self._scribe.clock.sleep_until(action.until))
            case Brief():
                await self._consult(self._brief)
            case Review():
                await self._consult(self._review)

    async def polish(self, end: End) -> End:
        if end.answer is None or self.kit.gates.answer is None:
            return end
        await self._commit()  # or a crash in the plugin would cost the reply
        text = await self._leash.run(self._transformed(end.answer.text), outlasts_shutdown=True)
        if self._leash.stop:
            return End(self._leash.stop)
        return replace(end, answer=Answer(text, end.answer.kind)) if text and text.strip() else end

    async def _transformed(self, text: str) -> str:
        assert self.kit.gates.answer
        return clean(await self.kit.gates.answer(self._scene, text))

    async def _commit(self, *intents: Requested | ToolStarted) -> bool:
        """False if something came between, so that it has to be decided again."""
        interruption = await self._scribe.commit(*intents)
        if isinstance(interruption, Reason):
            self._leash.pull(interruption)
        elif interruption:
            await self._scribe.join_steers()
        return interruption is None

    async def _consult(self, plugins: Callable[[], Coroutine[Any, Any, Entry]]) -> None:
        """They may be slow, so what has finished is first put out of a crash's reach."""
        if await self._commit() and (entry := await self._leash.run(plugins())):
            self._scribe.note(entry)

    def _stalls_at(self) -> float:
        return self._services.clock.monotonic() + self.kit.inactivity_seconds

    async def _call_model(self, action: CallModel) -> None:
        kit, scribe, turn = self.kit, self._scribe, self._scene.turn
        if self.history.transcript.is_unsent or self.history.transcript.lost_background:
            self._recall()
        endpoint, gated = kit.policy.endpoint(action.endpoint), is_gated(scribe.turn, kit.policy)
        asked = (endpoint.model, action.endpoint, action.purpose, action.kept, endpoint.provider)
        intent = Requested(self._now(), *asked, gated, len(self.history.transcript.messages))
        if not await self._commit(intent):
            return
        preview = Preview(scribe.position.seq)
        if action.purpose is not Purpose.COMPACTION:
            self._services.previews[turn] = preview

        def show(text: str) -> None:
            self._leash.stalls_at = self._stalls_at()
            if text:
                preview.parts.append(text)
                self._services.progress.wake(turn)

        model = kit.models[min(action.endpoint, len(kit.models) - 1)]
        if outcome := await self._leash.run(model.reply(self._request(action), show), self._stalls_at()):
            if isinstance(outcome, Fault) and action.purpose is Purpose.STEP:
                outcome = self._with_fewer_tools(outcome, endpoint.model) or outcome
            scribe.note(_entry_of(outcome, self._now()))
        elif preview.parts and action.purpose is not Purpose.COMPACTION and self._is_ending:
            scribe.note(Interrupted(self._now(), clean("".join(preview.parts))))

    def _with_fewer_tools(self, fault: Fault, model: str) -> Fault | None:
        """If the tools' schemas take too much of the window that the provider has stated, they are deferred."""
        if fault.kind is not FaultKind.OVERFLOW or not fault.window:
            return None
        choices = self._scribe.turn.accepted.choices
        fitted = self._services.assembly.fitted(choices, self._claim.origin, model, fault.window)
        if fitted.policy.fixed_tokens >= self.kit.policy.fixed_tokens:
            return None
        return Fault(FaultKind.ADAPTED, f"Now leaving tools to be searched for, after {fault.message}", fault.status)

    @property
    def _is_ending(self) -> bool:
        """Whether what cut a call short ends the turn. Otherwise the next process makes the call again."""
        return bool(self._leash.stop or (self._leash.leaving and not self._services.will_resume(self._claim.hosted)))

    def _recall(self) -> None:
        text = self._services.scanner.mask_configured(clean(self._services.assembly.recall(self.kit)))
        if text != self.history.transcript.background or self.history.transcript.lost_background:
            self._scribe.note(Recalled(self._now(), text))

    def _request(self, action: CallModel) -> Request:
        kit, transcript = self.kit, self.history.transcript
        messages, endpoint = transcript.to_send, kit.policy.endpoint(action.endpoint)
        system = f"{kit.system}\n\n{transcript.background}" if transcript.background else kit.system
        match action.purpose:
            case Purpose.STEP if endpoint.provider == "proxy":
                handed = handover(self._services, self._claim, self._leash, transcript)
                return Request(system, messages, handover=handed)
            case Purpose.STEP:
                memo = self.history.memo if messages is transcript.messages else None
                return Request(system, messages, kit.schemas, memo=memo)
            case Purpose.SUMMARY:
                return Request(system, with_last_word(messages, SUMMARY_PROMPT), kit.schemas, may_call=False)
            case Purpose.COMPACTION:
                side = self._scribe.turn.compaction
                assert side is not None
                record = record_to_condense(messages, side, windows.window(kit.policy, action.endpoint, transcript))
                return Request(COMPACTION_PROMPT, [record], may_call=False)

    async def _vet(self, call: Call) -> None:
        is_in_doubt = self._scribe.turn.effect_unknown or bool(self.history.transcript.doubt.effects)
        if self.kit.gates.call:
            await self._consult(lambda: self._caller.vet(call, is_in_doubt=is_in_doubt))
        else:
            self._scribe.note(await self._caller.vet(call, is_in_doubt=is_in_doubt))

    async def _run_tools(self, calls: tuple[Call, ...]) -> None:
        if not await self._commit(*(ToolStarted(self._now(), call.id) for call in calls)):
            return
        finished: list[ToolFinished] = []
        turn = self._scribe.turn
        cap = windows.result_cap(self.kit.policy, turn.endpoint, self.history.transcript, turn.calls_in_step)

        async def run(call: Call) -> None:
            one = turn.open_calls[call.id]
            finished.append(await self._caller.run(call, cap, one.vetted if one.decided else None))
            self._leash.stalls_at = self._stalls_at()

        async def side_by_side() -> None:
            await asyncio.gather(*map(run, calls))

        if self._leash.is_pulled:  # it came during the commit, so we know more than the journal says
            text = "Not run: the turn was interrupted."
            finished += (ToolFinished(self._now(), call.id, Outcome.SKIPPED, text) for call in calls)
        else:
            await self._leash.run(run(calls[0]) if len(calls) == 1 else side_by_side(), self._stalls_at())
        for entry in finished:
            self._scribe.note(entry)

    async def _brief(self) -> Briefed:
        assert self.kit.gates.brief
        message, before = self._scribe.turn.accepted.message.text, self.history.transcript.messages[:-1]
        text = await self.kit.gates.brief(self._scene, message, before)
        return Briefed(self._now(), clean(text).strip())

    async def _review(self) -> Nudged | Reviewed:
        assert self.kit.gates.review
        turn = self._scribe.turn
        why = await self.kit.gates.review(self._scene, turn.text, turn.changed, turn.nudges.count(Nudge.REVIEW))
        why = clean(why or "").strip()
        return Nudged(self._now(), Nudge.REVIEW, why) if why else Reviewed(self._now())


async def _remembered(services: Services, scribe: Scribe) -> frozenset[Rule]:
    choices = scribe.turn.accepted.choices
    if choices.confined and not choices.user:  # a chat user's work that does not say whose gets nobody's rules
        return frozenset()
    return await scribe.persist(lambda: services.store.read(approvals.rules_of, choices.user))


def _entry_of(outcome: Reply | Fault | Relay, now: float) -> Entry:
    match outcome:
        case Reply():
            if outcome.warning:
                log.warning("%s", outcome.warning)
            return Replied(now, outcome)
        case Fault():
            return Faulted(now, outcome)
        case Relay():
            return Relayed(now, outcome)
