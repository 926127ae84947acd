"""The numbers and switches that the rules read."""

from typing import Literal

from msgspec import Struct

OWN_HARDWARE = ("ollama", "local")  # providers that are free unless they are given prices


class Endpoint(Struct, frozen=True):
    model: str
    keys: int
    max_retries: int
    retry_seconds: float
    context_window: int
    provider: str = ""
    base_url: str = ""
    is_remote_agent: bool = False  # It runs whole turns, with its own prompt, tools and history.


class Guardrail(Struct, frozen=True):
    warn: int
    halt: int


class Policy(Struct, frozen=True, kw_only=True):
    endpoints: tuple[Endpoint, ...]
    fixed_tokens: int  # the system prompt and the tools' schemas
    repeatable: frozenset[str]
    tools: frozenset[str]
    shells: frozenset[str]  # tools whose name says nothing of what a call does
    bookkeeping: frozenset[str]  # tools that a model calls in passing, while it answers
    max_steps: int
    max_seconds: float
    max_cost_usd: float | None
    daily_cost_usd: float | None
    verify_nudges: int
    review_nudges: int
    acknowledgement_nudges: int
    repeats: Guardrail
    failures: Guardrail
    briefed: bool  # plugins add to each message
    rewritten: bool  # plugins may change the answer
    continuations: int
    empty_retries: int
    compaction: bool
    approvals: Literal["always", "risky", "never"]
    approval_seconds: float
    max_crashes: int
    expire_seconds: float

    def endpoint(self, position: int) -> Endpoint:
        """A turn may be resumed under settings with fewer fallbacks than it had reached."""
        return self.endpoints[min(position, len(self.endpoints) - 1)]
