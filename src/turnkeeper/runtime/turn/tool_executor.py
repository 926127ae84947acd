"""One tool call. Whatever the tool does, the model gets a result."""

import asyncio
import hashlib
import logging
from typing import Any

import msgspec
from msgspec.structs import replace

from turnkeeper.core.entries import Accepted, Outcome, ToolFinished, Vetted
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.messages import Call
from turnkeeper.core.text import clean, clip_bytes, one_line
from turnkeeper.redaction.scanner import MASK, holds_mask
from turnkeeper.runtime.agent_builder import Kit
from turnkeeper.runtime.gates import Ruling, Scene
from turnkeeper.runtime.services import Services
from turnkeeper.runtime.turn.permissions import Permissions, needs_of
from turnkeeper.system.clock import Clock
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.coercion import coerced_json
from turnkeeper.tools.protocol import (
    OUTPUT_CAP,
    Context,
    ForbiddenError,
    Need,
    OutcomeUnknownError,
    Output,
    Prepared,
    ToolError,
)

log = logging.getLogger(__name__)
_arguments = msgspec.json.Decoder(dict[str, Any]).decode
_NO_POLICY = Ruling()
_MASKED = (
    f"The arguments hold {MASK}, which only stands for a secret that you cannot see, so nothing was run. "
    "Leave that part as it is (patch around it), or refer to the secret by its variable."
)
_UNKNOWN = (
    "{cause} The outcome is unknown: the call may have had all, part or none of its effect, and may yet have it. "
    "Do not repeat it. Check with a tool that only reads, or tell the user."
)
_CHANGED = (
    "Not run: what this call would do has changed since it was shown for approval. "
    "Look again, and repeat the call if it is still right."
)
_NEEDS_MORE = "Not run: a file or a link has changed since this call was checked, and now it needs approval. Repeat it."


class Caller:
    __slots__ = ("_accepted", "_clock", "_kit", "_permissions", "_scene", "_services")

    def __init__(
        self, services: Services, kit: Kit, scene: Scene, accepted: Accepted, clock: Clock, permissions: Permissions
    ) -> None:
        self._clock, self._permissions = clock, permissions
        self._services, self._kit, self._scene, self._accepted = services, kit, scene, accepted

    async def vet(self, call: Call, *, is_in_doubt: bool) -> Vetted | ToolFinished:
        ruling = _NO_POLICY
        if (policy := self._kit.gates.call) and (tool := self._kit.tools.get(call.name)):  # it judges what would run
            ruling = await policy(self._scene, replace(call, arguments=coerced_json(call.arguments, tool.parameters)))
        if ruling.block is not None:
            return self._blocked(call, ruling.block)
        try:
            changed = None if ruling.arguments is None else msgspec.json.encode(ruling.arguments).decode()
            call = replace(call, arguments=changed) if changed else call
            prepared = self._prepare(call)
            needs = await self._unmet(call, prepared)
            shown = await _shown(prepared) if needs or ruling.escalate or is_in_doubt else None
        except ForbiddenError as error:
            return self._blocked(call, str(error))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it becomes the call's result
            return self._finished(call, _failure(call, error))
        mask, rules = self._services.scanner.mask_configured, [need.rule for need in needs if need.rule]
        risk = ", and ".join(dict.fromkeys(need.why for need in needs if need.why))
        return Vetted(
            at=self._clock.now(),
            call=call.id,
            repeatable=self._kit.tools[call.name].repeatable,
            risk=mask(clean(risk)) if risk else None,
            question=prepared.question,
            errand=prepared.errand,
            arguments=changed,
            escalated=ruling.escalate,
            shown=shown and mask(shown),
            digest=_digest(shown),
            effects=prepared.effects,
            only_quotes=prepared.only_quotes,
            is_allowed=self._kit.policy.approvals == "always" and not needs,
            widens=any(need.widens for need in needs),
            rules=tuple(dict.fromkeys(rules)) if len(rules) == len(needs) else (),
            hosts=tuple(rule.value for rule in rules if rule.kind == "host"),
        )

    async def run(self, call: Call, cap: int, approved: Vetted | None) -> ToolFinished:
        """`cap` is the most bytes of the result, and `approved` says what a person was shown."""
        began, cap, is_unknown = self._clock.now(), min(cap, OUTPUT_CAP), False
        try:
            prepared = self._prepare(call, cap)
            if approved and approved.digest and approved.digest != _digest(await _shown(prepared)):
                raise ToolError(_CHANGED)
            if not approved and any(need.why for need in await self._unmet(call, prepared)):
                raise ToolError(_NEEDS_MORE)
            output = await prepared.run()
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, GeneratorExit) or (task and task.cancelling()):
                raise asyncio.CancelledError from error
            is_unknown = isinstance(error, OutcomeUnknownError) and not self._kit.tools[call.name].repeatable
            output = Output(_UNKNOWN.format(cause=error).lstrip()) if is_unknown else _failure(call, error)
        finished = self._finished(call, output, cap)
        if is_unknown:
            finished = replace(finished, outcome=Outcome.UNKNOWN)
        if transform := self._kit.gates.result:
            text = await transform(self._scene, call, finished, finished.at - began)
            finished = replace(self._finished(call, replace(output, text=text), cap), outcome=finished.outcome)
        return finished

    async def _unmet(self, call: Call, prepared: Prepared) -> list[Need]:
        needs = needs_of(self._kit.tools[call.name], call, prepared, self._kit.policy.approvals)
        return needs and await self._permissions.unmet(needs)

    def _blocked(self, call: Call, why: str) -> ToolFinished:
        return replace(self._finished(call, Output(f"Blocked: {why}")), outcome=Outcome.BLOCKED)

    def _prepare(self, call: Call, cap: int = OUTPUT_CAP) -> Prepared:
        kit, scene, accepted = self._kit, self._scene, self._accepted
        if call.name not in kit.tools:
            known = ", ".join(kit.tools) or "none"
            raise ToolError(f"There is no tool named {one_line(call.name)}. The tools are: {known}.")
        tool = kit.tools[call.name]
        if not tool.repeatable and holds_mask(call.arguments):
            raise ToolError(_MASKED)
        context = Context(
            workspace=kit.workspace,
            session=scene.session,
            turn=scene.turn,
            call=call.id,
            origin=scene.origin,
            sender=accepted.sender,
            deliver=accepted.deliver,
            choices=accepted.choices,
            output_cap=cap,
            network=self._permissions,
        )
        return tool.prepare(_arguments(call.arguments), context)

    def _finished(self, call: Call, output: Output, cap: int = OUTPUT_CAP) -> ToolFinished:
        text = clip_bytes(self._services.scanner.mask_configured(clean(output.text)), cap)
        outcome = Outcome.FAILED if output.failed else Outcome.OK
        return ToolFinished(
            at=self._clock.now(),
            call=call.id,
            outcome=outcome,
            text=text if text.strip() else "(no output)",
            changed=tuple(map(clean, output.changed)),
            verified=output.verified,
            cut_short=output.cut_short,
            outside=output.outside,
        )


def _failure(call: Call, error: BaseException) -> Output:
    if isinstance(error, ToolError | TurnkeeperError):
        return Output(f"Error: {error}", failed=True)
    log.info("The tool %s raised", call.name, exc_info=error)
    return Output(f"Error: {type(error).__name__}: {error}", failed=True)


async def _shown(prepared: Prepared) -> str | None:
    """In a thread, since a diff reads its file."""
    if prepared.show is None:
        return None
    shown = await in_thread(prepared.show)
    return clean(shown if isinstance(shown, str) else await shown)


def _digest(shown: str | None) -> str | None:
    return shown and hashlib.sha256(shown.encode()).hexdigest()[:32]
