"""`send_file`: a copy of a file, as it is now, goes out with the turn's answer."""

from msgspec import Struct

from turnkeeper.config.home import BLOBS_FOLDER
from turnkeeper.core.errors import TooLargeError
from turnkeeper.core.files import SentFile, shown_size
from turnkeeper.core.text import clean
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.sent_files import store_sent
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.paths import to_read
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import located

_LONGEST_CAPTION = 4000


class Send(Struct, frozen=True):
    path: str
    caption: str = ""


def send_file(engine: Engine) -> Tool:
    sandbox = engine.builder.sandbox

    def prepare(call: Send, context: Context) -> Prepared:
        if len(call.caption) > _LONGEST_CAPTION:
            raise ToolError(f"A caption has at most {_LONGEST_CAPTION:,} characters. Put the rest in your answer.")
        path = (target := to_read(call.path, context, sandbox, is_one_file=True)).path

        async def run() -> Output:
            with engine.blobs.spool() as copy:
                await _copy(CheckedPath(path, call.path, sandbox.home), copy)
                await in_thread(_refuse_secrets, engine, call.path, copy)
                name = call.path.rstrip("/").rpartition("/")[2]
                file = await store_sent(
                    engine.shared,
                    context.turn,
                    context.options.user,
                    copy,
                    clean(name),
                    "" if target.in_tmp else clean(path),
                )
            text = f"{file.filename} ({shown_size(file.bytes)}) goes out with your final answer, and not before it."
            return Output(text, sent=(SentFile(file, clean(call.caption).strip()),))

        return Prepared(run, target.needs, show=lambda: f"# Sends {located(call.path, path, str(context.workspace))}")

    # Nothing leaves before the turn's ending, so the call can be run again.
    return define("send_file", "Send a file to the user, with your answer.", Send, prepare, repeatable=True)


async def _copy(checked: CheckedPath, copy: Spool) -> None:
    try:
        with checked:
            if checked.is_a_folder():
                raise ToolError(f"{checked.shown} is a folder. Pack it into an archive, and send that.")
            copy.check_room_for(checked.status().st_size)
            with checked.open() as source:
                await copy.add_all(source)
    except TooLargeError as error:
        raise ToolError(f"{checked.shown} cannot be sent: {error}. Compress it, or split it.") from None


def _refuse_secrets(engine: Engine, name: str, copy: Spool) -> None:
    from turnkeeper.tools.files.leaving import refuse_secrets_in

    forms, folder = engine.vault.scanner.forms, engine.home.path / BLOBS_FOLDER
    refuse_secrets_in(copy.rewound(), name, forms, engine.blobs.most_bytes, folder)
