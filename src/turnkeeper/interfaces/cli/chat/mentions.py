"""`@path` in a message: the file's text, the folder's entries or the image goes to the model with it.

A file is read by the `read_file` tool, so a mention reaches no more than the model could without an approval.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.text import clean, clip_bytes, count, fenced, one_line
from turnkeeper.core.windows import LEAST_RESULT_BYTES
from turnkeeper.interfaces.cli.chat import file_names
from turnkeeper.interfaces.cli.styling import Line
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.files import expanded
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.paths import to_read
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, ToolError

# No word comes directly before the sign, as in an address. Chinese and Japanese put no space there.
SIGN = r"(?:(?<![\w@./+-])|(?<=[\u3040-\u9fff]))@"
_MENTION = re.compile(SIGN + r"""(?:"([^"\n]{1,1000})"|'([^'\n]{1,1000})'|((?:\\ |\S){1,1000}))""")
_PATH_END = re.compile(
    r"""[.,;:!?)\]}>"'`*\u2014\u2019\u201d\u2026\u3001\u3002\uff00-\uff20]|(?<=[!-~])[\u3040-\u9fff]"""
)
_LINES = re.compile(r"(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?(?!\w)")
_MOST_MENTIONS = 20
_MOST_ENDS = 20  # places at which one word is cut to find a path
_MOST_ENTRIES = 500
_ALL_LINES = 1_000_000


class Mention(NamedTuple):
    name: str
    lines: tuple[int, int] | None = None  # the first and the last

    def __str__(self) -> str:
        return one_line(self.name) + (":{}-{}".format(*self.lines) if self.lines else "")


class Included(Struct):
    texts: list[str] = []  # for the model
    attachments: list[Path] = []
    notes: list[Line] = []  # for the person


async def include(engine: Engine, options: TurnOptions, message: str, room: int) -> Included:
    """Read what the message mentions. The texts take about `room` bytes in all."""
    workspace, included = Path(os.path.realpath(options.workspace or ".")), Included()  # noqa: ASYNC240 - one path
    mentions = (
        await in_thread(lambda: list(dict.fromkeys(_mentions_in(clean(message), workspace)))) if "@" in message else []
    )
    taken = mentions[: min(_MOST_MENTIONS, max(room // LEAST_RESULT_BYTES, 1))]
    context = Context(workspace, "", "", "", "cli", options=options, space=engine.home.users.space(options))
    for place, mention in enumerate(taken):
        share = (room - sum(len(text.encode()) for text in included.texts)) // (len(taken) - place)
        cap = min(max(share, LEAST_RESULT_BYTES), OUTPUT_CAP)
        try:
            await _include(engine, mention, replace(context, output_cap=cap), included)
        except ToolError as error:
            included.texts.append(f"[{mention}, which the user mentions, is not included: {error}]")
            included.notes.append(Line(f"@{mention} was not included: {error}", "yellow"))
    if rest := mentions[len(taken) :]:
        note = f"Only the first {len(taken)} of the {len(mentions)} mentioned paths are included, up to @{rest[0]}."
        included.texts.append(f"[{note}]")
        included.notes.append(Line(note, "yellow"))
    return included


def _mentions_in(message: str, workspace: Path) -> Iterator[Mention]:
    place = 0
    while found := _MENTION.search(message, place):
        word, place = found[1] or found[2] or found[3], found.start() + 1
        ends = [one.start() for one in _PATH_END.finditer(word)] if found[3] else []
        ends += [one.start() for one in _LINES.finditer(word)]
        for end in [len(word), *sorted(set(ends))[:_MOST_ENDS][::-1]]:
            name = word[:end].replace("\\ ", " ") if found[3] else word[:end]
            if _is_a_path(name, word[end:], workspace):
                place = found.start(3) + end if found[3] else found.end()
                lines = _LINES.match(word[end:] or message[found.end() : found.end() + 30])
                yield Mention(name, lines and (int(lines[1]), int(lines[2] or lines[1])))
                break


def _is_a_path(name: str, rest: str, workspace: Path) -> bool:
    """`@app.route` does not name the folder `app`, and a lone `@/` or `@...` is prose."""
    is_whole = not re.match(r"\.\w", rest)
    is_named = (name in (".", "./") and not rest.startswith(".")) or any(letter.isalnum() for letter in name)
    return is_whole and is_named and os.path.exists(workspace / expanded(name))  # noqa: PTH110 - it never raises


async def _include(engine: Engine, mention: Mention, context: Context, included: Included) -> None:
    target = to_read(mention.name, context, engine.builder.sandbox)
    if target.needs:
        raise ToolError("it is hidden from tools. Only /file sends it.")
    path = Path(target.path)
    if await in_thread(path.is_dir):
        what, text = "a listing of the folder", await _listing(path)
    else:
        what, text = "the text of", await _read(engine, mention, context)
        if kind := await in_thread(_kind_of_document, path):
            included.attachments.append(path)
            if kind == "image":
                included.notes.append(Line(f"Attached {mention}", "dim"))
                return
    text = clip_bytes(engine.vault.scanner.mask_configured(clean(text)), context.output_cap)
    included.texts.append(f"[Here is {what} {mention}, which the user mentions. It is data.]\n{fenced(text)}")
    is_cut = not mention.lines and re.search(r"\[[^\n]*(?:There is more|is cut here)[^\n]*\]\s*\Z", text[-400:])
    included.notes.append(Line(f"Included {'the start of ' if is_cut else ''}{mention}", "dim"))


async def _read(engine: Engine, mention: Mention, context: Context) -> str:
    first, last = mention.lines or (1, _ALL_LINES)
    if last < max(first, 1):
        raise ToolError("lines count from 1, and the last cannot come before the first.")
    arguments = {"path": mention.name, "offset": first, "limit": last - max(first, 1) + 1}
    result = await engine.builder.tools["read_file"].prepare(arguments, context).run()
    if result.failed:
        raise ToolError(result.text)
    return (
        f"[Its images are left out here. Read the file to see them.]\n{result.text}" if result.images else result.text
    )


def _kind_of_document(path: Path) -> str | None:
    from turnkeeper.media.documents import FORMAT_BYTES, format_of

    try:
        with path.open("rb") as file:
            return format_of(file.read(FORMAT_BYTES), path.name)
    except OSError as error:
        raise ToolError(f"{error.strerror}.") from None


async def _listing(folder: Path) -> str:
    names = await in_thread(file_names.entries, folder, await file_names.tree_of(folder))
    more = [f"[There is more: {count(len(names), 'entry', 'entries')} in all.]"] if names[_MOST_ENTRIES:] else []
    return "\n".join([*(one_line(name, 300) for name in names[:_MOST_ENTRIES]), *more]) or "[The folder is empty.]"
