"""One tool call. Whatever the tool does, the model gets a result."""

import asyncio
import logging
from typing import Any

import msgspec
from msgspec.structs import replace

from turnkeeper.core.entries import Accepted, Outcome, ToolFinished, Vetted
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.messages import Call
from turnkeeper.core.text import clean, one_line
from turnkeeper.runtime.assembly import Kit
from turnkeeper.runtime.gates import Ruling, Scene
from turnkeeper.runtime.services import Services
from turnkeeper.secrecy.scanner import MASK, holds_mask
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Output, Prepared, ToolError

log = logging.getLogger(__name__)
_arguments = msgspec.json.Decoder(dict[str, Any]).decode
_NO_POLICY = Ruling()
_MASKED = (
    f"The arguments hold {MASK}, which only stands for a secret that you cannot see, so nothing was run. "
    "Leave that part as it is (patch around it), or refer to the secret by its variable."
)


class Caller:
    __slots__ = ("_accepted", "_kit", "_scene", "_services")

    def __init__(self, services: Services, kit: Kit, scene: Scene, accepted: Accepted) -> None:
        self._services, self._kit, self._scene, self._accepted = services, kit, scene, accepted

    async def vet(self, call: Call, *, is_in_doubt: bool) -> Vetted | ToolFinished:
        policy = self._kit.gates.call
        ruling = await policy(self._scene, call) if policy and call.name in self._kit.tools else _NO_POLICY
        if ruling.block is not None:
            return replace(self._finished(call, Output(f"Blocked: {ruling.block}")), outcome=Outcome.BLOCKED)
        try:
            changed = None if ruling.arguments is None else msgspec.json.encode(ruling.arguments).decode()
            prepared = self._prepare(replace(call, arguments=changed) if changed else call)
            may_ask = prepared.risk or ruling.escalate or is_in_doubt or self._kit.policy.approvals == "always"
            shown = clean(prepared.show()) if may_ask and prepared.show else None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it becomes the call's result
            return self._finished(call, _failure(call, error))
        return Vetted(
            at=self._services.clock.now(),
            call=call.id,
            repeatable=self._kit.tools[call.name].repeatable,
            risk=prepared.risk,
            question=prepared.question,
            errand=prepared.errand,
            arguments=changed,
            escalated=ruling.escalate,
            shown=shown and self._services.scanner.mask_configured(shown),
        )

    async def run(self, call: Call) -> ToolFinished:
        began = self._services.clock.now()
        try:
            output = await self._prepare(call).run()
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, GeneratorExit) or (task and task.cancelling()):
                raise asyncio.CancelledError from error
            output = _failure(call, error)
        finished = self._finished(call, output)
        if transform := self._kit.gates.result:
            text = await transform(self._scene, call, finished, finished.at - began)
            finished = self._finished(call, replace(output, text=text))
        return finished

    def _prepare(self, call: Call) -> Prepared:
        kit, scene, accepted = self._kit, self._scene, self._accepted
        if call.name not in kit.tools:
            known = ", ".join(kit.tools) or "none"
            raise ToolError(f"There is no tool named {one_line(call.name)}. The tools are: {known}.")
        tool = kit.tools[call.name]
        if not tool.repeatable and holds_mask(call.arguments):
            raise ToolError(_MASKED)
        where = (kit.workspace, scene.session, scene.turn, call.id, scene.origin)
        return tool.prepare(
            _arguments(call.arguments), Context(*where, accepted.sender, accepted.deliver, accepted.choices)
        )

    def _finished(self, call: Call, output: Output) -> ToolFinished:
        text = _capped(self._services.scanner.mask_configured(clean(output.text)))
        outcome = Outcome.FAILED if output.failed else Outcome.OK
        now, changed = self._services.clock.now(), tuple(map(clean, output.changed))
        return ToolFinished(now, call.id, outcome, text if text.strip() else "(no output)", changed, output.verified)


def _failure(call: Call, error: BaseException) -> Output:
    if isinstance(error, ToolError | TurnkeeperError):
        return Output(f"Error: {error}", failed=True)
    log.info("The tool %s raised", call.name, exc_info=error)
    return Output(f"Error: {type(error).__name__}: {error}", failed=True)


def _capped(text: str) -> str:
    if len(text) * 4 <= OUTPUT_CAP or len(data := text.encode()) <= OUTPUT_CAP:
        return text
    half = OUTPUT_CAP // 2 - 40
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{head}\n[… {len(data) - 2 * half:,} bytes left out …]\n{tail}"
