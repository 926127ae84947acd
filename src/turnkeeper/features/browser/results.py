"""What the model reads after a call: notes, then as much of the snapshot as fits."""

import json

from turnkeeper.core.text import size
from turnkeeper.features.browser.messages import Reply, Snapshot
from turnkeeper.sandbox.hosts import Host
from turnkeeper.tools.paging import room_in, start_of
from turnkeeper.tools.protocol import Output


def blocked_note(refused: list[Host]) -> list[str]:
    names = json.dumps(list(map(str, refused)))
    advice = f"If the page needs them, give browser_navigate or browser_click hosts={names}, which asks for approval."
    return [f"The sandbox blocked some hosts. {advice}"] if refused else []


def result_of(reply: Reply, notes: list[str], part: Snapshot, cap: int) -> Output:
    error = reply.error
    if part.offset and part.offset >= len(reply.snapshot):
        error = f"offset={part.offset} is past the end: the snapshot has {len(reply.snapshot):,} characters."
    head = "\n".join(filter(None, [error and f"Error: {error}", *(f"[{note}]" for note in notes), reply.heading]))
    room = room_in(cap)
    if size(head) > room * 2 // 3:
        head = f"{start_of(head, room * 2 // 3)}…"
    text = f"{head}\n\n{_page(reply.snapshot, part, room - size(head))}".strip()
    return Output(text, failed=bool(error), outside=True, images=(reply.screenshot,) if reply.screenshot else ())


def _page(snapshot: str, part: Snapshot, room: int) -> str:
    """End at a line's end where one is near, because half a ref would name another element."""
    kept = start_of(snapshot[part.offset : part.offset + room], room)
    # An ellipsis tells the redaction scanner to look for part of a secret next to it.
    before = "…" if kept and part.offset and snapshot[part.offset - 1] != "\n" else ""
    if part.offset + len(kept) >= len(snapshot):
        return before + kept
    if (end := kept.rfind("\n") + 1) > len(kept) // 2 or (end and "[ref=" in kept[-25:]):
        kept = kept[:end]
    offset = part.offset + len(kept)
    call = f"browser_snapshot with {'full=true, ' * part.full}offset={offset}"
    after = "" if kept.endswith("\n") else "…\n"
    return f"{before}{kept}{after}[{len(snapshot) - offset:,} characters left out: use {call}.]"
