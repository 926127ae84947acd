"""An OpenAI stream cannot retract text, so text that may yet be rejected is held back."""

from turnkeeper.core.printed_calls import may_become_printed_call
from turnkeeper.core.wording import is_narration, may_become_acknowledgement, sentences
from turnkeeper.views.events import Event

_AGAIN = "\n\n[That reply broke off. It begins again:]\n\n"
_GAP = "\n\n"


class Holdback:
    """Lets a reply's text through only once no gate can reject it. An aside is text that came with tool calls."""

    def __init__(self) -> None:
        self._text = ""  # the text so far of the reply that is being written
        self._is_gated = False
        self._sent = ""  # what has been sent of that reply, or of an earlier attempt at it
        self._gap = ""  # goes before the next text
        self._asides: list[tuple[str, bool]] = []  # each aside, and whether it was sent

    def take(self, event: Event) -> str:
        """Take in an event, and return the text that may be sent now."""
        match event.name:
            case "text.delta":
                self._text, self._is_gated = self._text + event.data["text"], bool(event.data.get("gated"))
            case "text.reset" if "cause" not in event.data:
                self._text = ""
            case "text.reset":
                self._begin_a_reply()
            case "tool.started" | "tool.finished":
                return self._close_aside()
            case _:
                pass
        # An id with a dot is live text. Other events may replay text that has since been rejected.
        return self._release() if "." in event.id else ""

    def rest_of(self, answer: str, notice: str) -> str:
        """Return the text still to send, so that the stream holds the whole answer once and ends with the notice."""
        unsent, last = self._without_asides(answer)
        if not self._sent:
            text = _GAP.join(filter(None, [*unsent, last, notice]))
            return text and self._gap + text
        if self._has_sent(last, notice):  # A remote agent streams its asides, its answer and its notice as one reply.
            return "".join(_GAP + part for part in (*unsent, notice) if part not in self._sent)
        return self._send(last) + "".join(_GAP + part for part in (*unsent, notice) if part)

    def _release(self) -> str:
        is_suspect = not self._sent and (may_become_acknowledgement(self._text) or may_become_printed_call(self._text))
        return "" if self._is_gated or is_suspect or self._sent.startswith(self._text) else self._send(self._text)

    def _close_aside(self) -> str:
        """An aside may become part of the answer, so it is sent now, in order, unless it is only narration."""
        aside = self._text.strip()
        fresh = self._release() if self._sent or not all(map(is_narration, sentences(aside))) else ""
        if aside:
            self._asides.append((aside, aside in self._sent))
        self._begin_a_reply()
        return fresh

    def _begin_a_reply(self) -> None:
        self._text, self._sent, self._gap = "", "", _GAP if self._sent else self._gap

    def _without_asides(self, answer: str) -> tuple[list[str], str]:
        """Strip the asides from the front of the answer. Return the unsent asides, and the rest of the answer."""
        unsent: list[str] = []
        for aside, was_sent in self._asides:
            rest = answer[len(aside + _GAP) :]
            is_the_last_replys_own = answer.startswith(self._sent) and not rest.startswith(self._sent)
            if (answer + _GAP).startswith(aside + _GAP) and not is_the_last_replys_own:
                answer, unsent = rest, unsent if was_sent else [*unsent, aside]
        return unsent, answer

    def _has_sent(self, text: str, notice: str) -> bool:
        """Whether the stream ends as `text` does, and has its other paragraphs in their order."""
        *others, end = text.split(_GAP)
        sent = self._sent.removesuffix(_GAP + notice) if notice else self._sent
        sent = sent if sent.endswith(end) else sent.rstrip()  # An answer loses the space around its MEDIA lines.
        if not sent.endswith(end):
            return False
        sent = sent.removesuffix(end)
        for paragraph in reversed(others):
            if paragraph not in sent:
                return False
            sent = sent[: sent.rindex(paragraph)]
        return True

    def _send(self, text: str) -> str:
        fresh = self._gap + text[len(self._sent) :] if text.startswith(self._sent) else _AGAIN + text
        self._sent, self._gap = text, ""
        return fresh
