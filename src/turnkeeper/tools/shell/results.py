"""Formats a command's result as JSON that fits within the output cap."""

import msgspec

from turnkeeper.tools.capture import Ends
from turnkeeper.tools.paging import room_in

NOT_AN_ERROR = "This exit code is no error: nothing matched, the files differ, or the condition is false."
_ENDS_ONLY = "For the middle of the output, send it to a file in the workspace, and read or search that."


def report(output: Ends, exit_code: int | None, notes: list[str], cap: int, **more: str) -> str:
    limit = room = room_in(cap)
    while True:  # a character takes from one to six bytes in JSON, so shrink the limit until the result fits
        note = " ".join([*notes, _ENDS_ONLY] if output.length > limit else notes)
        fields = {"output": output.render(limit), "exit_code": exit_code, **more} | ({"note": note} if note else {})
        if len(data := msgspec.json.encode(fields)) <= room or not limit:
            return data.decode()
        limit = limit * room // len(data) * 49 // 50
