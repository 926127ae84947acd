"""Effects that may have happened unseen, so that to have one again needs a person's approval.

An effect is a name that two calls share if they may do the same thing: see `effects_of`.
"""

from collections.abc import Iterable
from zlib import crc32

from turnkeeper.core import entries as facts
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Entry, Outcome
from turnkeeper.core.messages import Call

ANYTHING = "*"  # whatever a restored turn went on to do after its backup


def effects_of(call: Call, checked: facts.CallChecked) -> frozenset[str]:
    """By default the tool and the very call, which stays in doubt when a person approves one with other arguments."""
    if checked.repeatable or checked.effects is not None:
        return frozenset(checked.effects or ())
    return frozenset((call.name, f"{call.name} {crc32((checked.arguments or call.arguments).encode()):x}"))


class Doubt:
    """A fold over a session's journals.

    An ending's notice tells the caller, and that ends the doubt. It passes on to a turn that interrupts, whose sender
    has had no notice yet. Where the sender can always be asked, it lasts until a repeat is approved.
    """

    __slots__ = ("_calls", "_checked", "_has_sender", "_is_restored", "effects")

    def __init__(self) -> None:
        self.effects: set[str] = set()
        self._calls: tuple[Call, ...] = ()  # of the latest reply
        self._checked: dict[str, facts.CallChecked] = {}
        self._has_sender = self._is_restored = False

    def covers(self, effects: Iterable[str]) -> bool:
        return any(ANYTHING in self.effects or effect in self.effects for effect in effects)

    def apply(self, entry: Entry) -> None:  # noqa: C901 - one flat case for each kind of entry
        match entry:
            case facts.Replied():
                self._calls = entry.reply.message.calls
            case facts.CallChecked():
                self._checked[entry.call] = entry
            case facts.ToolFinished():
                self._finished(entry)
            case facts.Accepted():
                self._has_sender, self._is_restored = entry.has_sender, False
                self.effects.update(entry.in_doubt)
            case facts.Started(restored=True) | facts.Resumed(after="restore"):
                self._is_restored = True
            case facts.Compacted():
                self.effects.update(entry.in_doubt)
            case facts.Ended(reason=Reason.SUPERSEDED):
                self.effects.update([ANYTHING] * self._is_restored)
            case facts.Ended():
                self.effects = self.effects - {ANYTHING} if self._has_sender else set()
            case facts.Requested() | facts.ToolStarted() | facts.Started() | facts.Recalled() | facts.ContextInjected():
                pass
            case facts.Steered() | facts.Released() | facts.Resumed() | facts.ModelFailed() | facts.Interrupted():
                pass
            case facts.Omitted() | facts.Trimmed() | facts.RemoteEnded() | facts.Reviewed() | facts.Nudged():
                pass
            case facts.CompactionFailed() | facts.Asked() | facts.Decided() | facts.Delegated():
                pass

    def _finished(self, entry: facts.ToolFinished) -> None:
        checked, is_cut_off = self._checked.pop(entry.call, None), entry.outcome is Outcome.UNKNOWN or entry.cut_short
        if checked and (is_cut_off or self.effects):
            effects = {one for call in self._calls if call.id == entry.call for one in effects_of(call, checked)}
            if is_cut_off:
                self.effects |= effects
            elif entry.outcome in (Outcome.OK, Outcome.FAILED):  # if it was in doubt, a person has approved it
                self.effects -= effects
        self.effects.update(entry.effects)
