"""`script`: runs the command of a job that has no model. It is never offered to a model."""

from typing import TYPE_CHECKING

from msgspec import Struct

from turnkeeper.tools.paging import room_in
from turnkeeper.tools.protocol import Output

if TYPE_CHECKING:
    from turnkeeper.tools.shell.execution import Execution

_END = 1500  # characters of each stream that explain a failure
_TO_ALLOW = "To allow a host, add it to the job's hosts, or to [tools] reachable."


class Script(Struct, frozen=True):
    command: str


async def run_script(execution: "Execution", cap: int) -> Output:
    """On success, the standard output alone. Otherwise an account of the failure, for a person."""
    from turnkeeper.tools.shell.status import is_plain_no

    capture, timed_out = await execution.run_to_the_end("errors apart")
    output, errors, code = capture.output.whole(), capture.errors.whole(), capture.exit_code
    refused, is_outside = await execution.network_use()
    if code == 0 and not timed_out:
        return Output(output.within(room_in(cap)), outside=is_outside)
    ending = f"timed out after {execution.seconds:g} seconds" if timed_out else f"exited with status {code}"
    lines = [f"The script {ending}."]
    if refused:
        lines.append(f"The sandbox refused {', '.join(refused)}. {_TO_ALLOW}")
    elif not timed_out and is_plain_no(execution.call.command, code, output.end(_END) + errors.end(_END)):
        lines.append("If finding nothing is no failure, end the script with `|| true`.")
    for name, stream in (("Standard error", errors), ("Output", output)):
        if end := stream.end(min(_END, cap // 4)).rstrip():
            lines.append(f"{name}:\n{end}")
    return Output("\n".join(lines), failed=True, cut_short=timed_out, outside=is_outside)
