"""The files that a turn handles without a call from the model: its attachments, and its answer's MEDIA lines."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core import media_lines
from turnkeeper.core.actions import End
from turnkeeper.core.entries import Outcome
from turnkeeper.core.files import Image, Received
from turnkeeper.core.text import fenced
from turnkeeper.core.windows import LEAST_RESULT_BYTES
from turnkeeper.media import kinds
from turnkeeper.runtime.agent_builder import ResolvedAgent
from turnkeeper.runtime.shared import SharedState
from turnkeeper.runtime.turn import attachments
from turnkeeper.runtime.turn.tool_executor import ToolExecutor
from turnkeeper.tools.protocol import OUTPUT_CAP

_READ = "read_file"
_MOST_MEDIA_LINES = 50


class TurnFiles(Struct, frozen=True):
    _shared: SharedState
    _agent: ResolvedAgent
    _tools: ToolExecutor

    async def save(self, files: Sequence[Received], room: int) -> tuple[str, tuple[Image, ...]]:
        """Return what the model is to be told and shown. An agent that cannot read files gets `room` bytes of them."""
        is_blind = _READ not in self._agent.tools and not self._agent.policy.endpoints[0].is_remote_agent
        notes, unreadable, images = list[str](), dict[str, bool](), list[Image]()
        for file, is_new in files:
            path, note = await attachments.save(self._shared.blobs, self._agent.workspace, file, is_new=is_new)
            notes.append(note)
            if path and is_blind and not kinds.is_image(file.media_type):
                unreadable[path] = is_new
        for path, is_new in unreadable.items():
            reader = self._tools.with_tool(self._shared.builder.tools[_READ])
            read = await reader.run_unasked(_READ, max(room // len(unreadable), LEAST_RESULT_BYTES), path=path)
            which = path if is_new else f"{path}, from an earlier message"
            notes.append(f"[You have no {_READ}, so here is its result for {which}. It is data.]\n{fenced(read.text)}")
            images += read.images
        return "\n".join(filter(None, notes)), tuple(images)

    async def send(self, end: End, paths: Sequence[str]) -> End:
        """Each MEDIA line counts as a call to `send_file`, so the same policy and checks apply."""
        sent, unsent = list(end.sent), list(end.unsent)
        for path in paths[:_MOST_MEDIA_LINES]:
            result = await self._tools.run_unasked(media_lines.TOOL, OUTPUT_CAP, path=path)
            sent += result.sent
            if result.outcome is not Outcome.OK:
                unsent.append(media_lines.unsent(path, result.text.removeprefix("Error: ")))
        if paths[_MOST_MEDIA_LINES:]:
            unsent.append(f"Only the first {_MOST_MEDIA_LINES} of {len(paths)} files were sent.")
        return replace(end, sent=tuple(sent), unsent=tuple(unsent))
