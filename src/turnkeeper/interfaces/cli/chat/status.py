"""Where a chat stands: its model, how full the model's window is, what it has cost, and its to-do list."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from turnkeeper.core import windows
from turnkeeper.core.entries import Compacted, Entry, Purpose, Replied, Requested, TurnOptions
from turnkeeper.core.text import one_line
from turnkeeper.core.todo import Todo
from turnkeeper.core.transcript import Transcript
from turnkeeper.service.service import Service
from turnkeeper.store.conversations import Cost
from turnkeeper.system.threads import in_thread


class Status(Struct, frozen=True):
    model: str
    tokens: int = 0
    is_estimate: bool = True  # the provider has not counted this history
    window: int = 0  # 0 if it is not known
    cost: Cost | None = None
    todo: tuple[Todo, ...] = ()

    def line(self, width: int) -> str:
        """As much as fits. The model's name is shortened first, and then the count of tokens goes."""
        context = f"{self._about}{_short(self.tokens)}/{_short(self.window)} tokens ({self._share})"
        rest = [self._spent(2), self._done and f"to-do {self._done}"]
        for model, used in ((self.model, context), (self.model.rpartition("/")[2], context)):
            if len(line := _joined([one_line(model), used if self.window else "", *rest])) <= width:
                return line
        figures = _joined([self._share if self.window else "", self._spent(2), self._done])
        room = width - len(figures) - 3
        return _joined([one_line(self.model.rpartition("/")[2], room) if room > 3 else "", figures])[:width]

    def rows(self) -> list[tuple[str, str]]:
        source = ", by estimate" if self.is_estimate else ""
        context = f"{self.tokens:,} of {self.window:,} tokens ({self._share}){source}" if self.window else "unknown"
        cost = self._spent(4).removeprefix("cost ") or "nothing yet"
        todo = [("to-do", f"{self._done} done")] if self._done else []
        return [("model", self.model), ("context", context), ("cost", cost), *todo]

    @property
    def _done(self) -> str:
        """Such as "2/5". Cancelled items do not count."""
        statuses = [item.status for item in self.todo if item.status != "cancelled"]
        return f"{statuses.count('completed')}/{len(statuses)}" if statuses else ""

    @property
    def _about(self) -> str:
        return "~" if self.is_estimate else ""

    @property
    def _share(self) -> str:
        return f"{self.tokens / (self.window or 1):.0%}"

    def _spent(self, places: int) -> str:
        known, unpriced = self.cost or (None, 0)
        if not known and unpriced:
            return "cost unknown"
        if known is None:
            return ""
        amount = f"${known:.{places if known >= 0.1 or not known else 4}f}" if not 0 < known < 0.0001 else "<$0.0001"
        return f"at least {amount}" if unpriced else amount


async def measure(service: Service, options: TurnOptions, session: str | None, entries: Sequence[Entry]) -> Status:
    """`entries` are those of the history that the next message will join."""
    builder, cost = service.engine.builder, await service.cost(session) if session else None
    agent = await builder.resolve(options, service.principal.origin)
    if agent.policy.endpoints[0].is_remote_agent:  # It keeps its own history.
        return Status(builder.model_name(options), cost=cost)
    transcript, counted = await in_thread(_folded, entries)
    estimated = transcript.tokens(agent.policy.fixed_tokens)
    if counted is None and not transcript.background:
        estimated += len(await builder.recall(agent)) // 4
    window = windows.window(agent.policy, 0, transcript)
    return Status(builder.model_name(options), counted or estimated, counted is None, window, cost, transcript.todo)


def _folded(entries: Iterable[Entry]) -> tuple[Transcript, int | None]:
    """The history, and the provider's last count of it plus an estimate of what has changed since."""
    transcript, purpose, correction = Transcript(), Purpose.STEP, None
    for entry in entries:
        transcript.apply(entry)
        if isinstance(entry, Requested):
            purpose = entry.purpose
        elif isinstance(entry, Compacted):
            correction = None
        elif isinstance(entry, Replied) and purpose is Purpose.STEP and (usage := entry.reply.usage).input_tokens:
            correction = usage.input_tokens + usage.output_tokens - usage.reasoning_tokens - transcript.tokens(0)
    return transcript, None if correction is None else max(transcript.tokens(0) + correction, 1)


def _short(tokens: int) -> str:
    for unit, size in (("M", 1_000_000), ("k", 1000)):
        if tokens >= size:
            return f"{round(tokens / size, 1 if tokens < 100 * size else 0):g}{unit}"
    return str(tokens)


def _joined(parts: Iterable[str]) -> str:
    return " · ".join(filter(None, parts))
