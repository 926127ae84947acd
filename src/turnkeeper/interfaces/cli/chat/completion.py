"""What Tab offers: commands and skills after a slash, and paths after an @."""

import asyncio
import itertools
import re
import time
from collections.abc import AsyncGenerator, Iterable
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from turnkeeper.core.text import one_line
from turnkeeper.interfaces.cli.chat import commands, file_names, mentions
from turnkeeper.interfaces.cli.chat.conversation import Conversation
from turnkeeper.interfaces.cli.chat.file_names import Tree
from turnkeeper.system.files import expanded
from turnkeeper.system.threads import in_thread

_BEGUN_MENTION = re.compile(mentions.SIGN + r"""(?:"([^"\n]*)|((?:\\ |[^\s"])*))\Z""")
_FRESH_SECONDS = 5
_MOST_OFFERED = 200


class ChatCompleter(Completer):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._tree: tuple[Path, float, asyncio.Task[Tree]] | None = None  # with its folder, and when it was begun

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        """The prompt calls only the asynchronous method, and the base class demands this one."""
        return ()

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        before = document.text_before_cursor[-1000:]
        if re.fullmatch(r"/[\w-]*", before):
            known = await self._conversation.skills() | commands.summaries(self._conversation)
            for name in sorted(name for name in known if name.startswith(before[1:].lower())):
                yield Completion(f"/{name}", -len(before), display_meta=one_line(known[name], 70))
        elif begun := _BEGUN_MENTION.search(before):
            typed, workspace = begun[1] or (begun[2] or "").replace("\\ ", " "), self._conversation.workspace
            tree = None if typed.startswith(("/", "~", "../")) else await self._tree_of(workspace)
            for path in await in_thread(_paths, typed, workspace, tree):
                yield Completion(_as_a_mention(path), -len(begun[0]), display=path)

    async def _tree_of(self, workspace: Path) -> Tree:
        if not self._tree or self._tree[0] != workspace or time.monotonic() > self._tree[1] + _FRESH_SECONDS:
            self._tree = workspace, time.monotonic(), asyncio.create_task(file_names.tree_of(workspace))
        return await asyncio.shield(self._tree[2])


def _paths(typed: str, workspace: Path, tree: Tree | None) -> list[str]:
    """Complete as a shell does. If that finds nothing, search the whole workspace."""
    folder, slash, start = typed.rpartition("/")
    names = file_names.entries(workspace / expanded(folder + slash), tree, (folder + slash).removeprefix("./"))
    found: Iterable[str] = [folder + slash + name for name in names if name.casefold().startswith(start.casefold())]
    if tree and not found:
        found = file_names.resembling(typed, tree.paths)
    return list(itertools.islice(filter(str.isprintable, found), _MOST_OFFERED))


def _as_a_mention(path: str) -> str:
    """Spaces are escaped, not quoted, so that another Tab can go on into a folder."""
    return "@" + path.replace(" ", "\\ ")
