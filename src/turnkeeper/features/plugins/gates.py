"""The hooks whose return value changes what happens."""

from collections.abc import Sequence
from typing import Any

import msgspec

from turnkeeper.core.entries import ToolFinished
from turnkeeper.core.messages import Call, Message
from turnkeeper.core.people import unique_session
from turnkeeper.core.text import clean
from turnkeeper.core.wording import is_code
from turnkeeper.features.plugins.names import COMMAND
from turnkeeper.features.plugins.projector import Keys, call_keys, result_keys
from turnkeeper.features.plugins.registry import Registry
from turnkeeper.models.payloads import storable
from turnkeeper.models.plain import conversation
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.runtime.commands import Typed
from turnkeeper.runtime.gates import Gates, HookContext, PolicyDecision


class PluginGates:
    """Only `pre_tool_call` and the transforms see secrets unredacted, since their results replace the original."""

    def __init__(self, registry: Registry, scanner: Scanner) -> None:
        self._registry, self._masked = registry, scanner.mask_values

    def in_use(self) -> Gates:
        listening = self._registry.listening
        return Gates(
            inject_context=self._inject_context if listening("pre_llm_call") else None,
            call=self._call if listening("pre_tool_call") else None,
            result=self._result if listening("transform_tool_result") else None,
            review=self._review if listening("pre_verify") else None,
            answer=self._answer if listening("transform_llm_output") else None,
        )

    async def command(self, typed: Typed, origin: str, user: str) -> Typed | str:
        keys = {"platform": origin, "user_id": user, "command": typed.name, "raw_command": typed.as_typed}
        keys |= {"args": typed.arguments, "raw_args": typed.arguments}
        async for verdict in self._registry.ask(COMMAND + typed.name, self._masked(keys)):
            match _word(verdict, "decision"):
                case "deny":
                    return _text(verdict, "message") or f"/{typed.name} was blocked by a hook."
                case "handled":
                    return _text(verdict, "message")
                case "rewrite" if name := _text(verdict, "command_name").lstrip("/"):
                    return Typed(name.lower(), name, _text(verdict, "raw_args"))
                case _:
                    pass
        return typed

    async def _inject_context(self, context: HookContext, message: str, before: Sequence[Message]) -> str:
        keys = _of_context(context) | {"user_message": message, "conversation_history": conversation(before)}
        keys |= {"is_first_turn": not before, "sender_id": context.sender.user}
        values = [value async for value in self._registry.ask("pre_llm_call", self._masked(keys))]
        return "\n\n".join(filter(None, (one if isinstance(one, str) else _text(one, "context") for one in values)))

    async def _call(self, context: HookContext, call: Call) -> PolicyDecision:
        keys, escalate, changed = (
            _of_context(context) | call_keys(unique_session(context.session), context.turn, call),
            False,
            None,
        )
        async for verdict in self._registry.ask("pre_tool_call", keys):
            action = _word(verdict, "action") or _word(verdict, "decision")
            if isinstance(verdict, Exception):
                return PolicyDecision(f"a policy failed ({type(verdict).__name__}), so the call was not run.")
            if action in ("block", "deny"):
                why = _text(verdict, "message") or _text(verdict, "reason")
                return PolicyDecision(why or "a policy forbids this call.")
            if action == "modify":
                try:
                    given = storable(msgspec.to_builtins(verdict["args"], str_keys=True))
                    changed = keys["args"] = keys["args"] | given
                except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
                    return PolicyDecision("a policy gave arguments that are no JSON object, so the call was not run.")
            escalate |= action == "approve"
        return PolicyDecision(None, escalate, changed)

    async def _result(self, context: HookContext, call: Call, result: ToolFinished, seconds: float) -> str:
        keys = (
            _of_context(context)
            | call_keys(unique_session(context.session), context.turn, call)
            | result_keys(result, seconds)
        )
        return await self._transformed("transform_tool_result", keys, "result")

    async def _answer(self, context: HookContext, text: str) -> str:
        keys = _of_context(context) | {"response_text": text}
        return await self._transformed("transform_llm_output", keys, "response_text")

    async def _transformed(self, event: str, keys: Keys, key: str) -> str:
        async for value in self._registry.ask(event, keys):
            keys[key] = value if isinstance(value, str) else keys[key]
        return str(keys[key])

    async def _review(self, context: HookContext, reply: str, changed: Sequence[str], attempt: int) -> str | None:
        keys = _of_context(context) | {"final_response": reply, "changed_paths": list(changed), "attempt": attempt}
        keys["coding"] = any(map(is_code, changed))
        async for verdict in self._registry.ask("pre_verify", self._masked(keys)):
            if _word(verdict, "action") == "continue" or _word(verdict, "decision") == "block":
                why = _text(verdict, "message") or _text(verdict, "reason")
                return why or "[A check holds your reply back. Verify your changes, then reply again.]"
        return None


def _of_context(context: HookContext) -> Keys:
    ids = {"session_id": unique_session(context.session), "task_id": context.turn, "turn_id": context.turn}
    whose = {"user": context.options.user, "group": context.options.group or None}
    return ids | whose | {"model": context.model, "platform": context.origin}


def _text(verdict: Any, key: str) -> str:
    return clean(str(verdict.get(key) or "")).strip() if isinstance(verdict, dict) else ""


def _word(verdict: Any, key: str) -> str:
    return _text(verdict, key).lower()
