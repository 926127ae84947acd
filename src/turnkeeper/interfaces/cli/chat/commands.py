"""What a line typed into a chat does: it is a slash command, a shell command or a message."""

import re
import shlex
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import replace

from turnkeeper.commandline import flags, output, wording
from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Decision, Turn
from turnkeeper.interfaces.cli import asking
from turnkeeper.interfaces.cli.chat.conversation import Conversation, Resumed
from turnkeeper.interfaces.cli.chat.picker import Picker
from turnkeeper.interfaces.cli.chat.shell import escape_in
from turnkeeper.runtime.commands import (
    Typed,
    approval_with,
    canonical,
    command_in,
    denial_with,
    no_such_command,
    skill_named,
)
from turnkeeper.store.filters import TurnFilter
from turnkeeper.system.files import expanded
from turnkeeper.views import phrases

Response = Turn | Resumed | Picker | str | None  # what the chat is to show


class Command(NamedTuple):
    run: Callable[[Conversation, str], Awaitable[Response]]
    summary: str
    takes_text: bool = False


def is_slashed(line: str) -> bool:
    return command_in(line, _ALIASES) is not None


async def is_own(chat: Conversation, line: str) -> bool:
    """Whether the chat itself answers this slash command. One that calls a skill is a message."""
    typed = command_in(line, _ALIASES)
    return typed is not None and (typed.name in summaries(chat) or not skill_named(typed.name, await chat.skills()))


def is_worth_recalling(line: str) -> bool:
    """Keys send /stop and /quit, and a decision that is recalled by mistake would apply to another call."""
    typed = command_in(line, _ALIASES)
    return typed is None or typed.name not in ("stop", "quit", "approve", "deny")


def stops_the_work(line: str) -> bool:
    typed = command_in(line, _ALIASES)
    return typed is not None and typed.name in ("stop", "new", "quit")


def begins_a_turn(line: str, *, is_busy: bool) -> bool:
    typed = command_in(line, _ALIASES)
    return typed is not None and (typed.name in ("file", "retry") or (typed.name == "steer" and not is_busy))


def summaries(chat: Conversation) -> dict[str, str]:
    """The built-in commands and those of plugins. They win over a skill of the same name."""
    added = {name: one.summary for name, one in chat.service.engine.commands.added.items() if name not in COMMANDS}
    return {name: one.summary for name, one in COMMANDS.items()} | added


async def handle(chat: Conversation, line: str) -> Response:
    if typed := command_in(line, _ALIASES):
        return await _slashed(chat, typed, line)
    if (escape := escape_in(line)) and chat.has_shell:
        await chat.run(escape)
        return None
    if escape:
        output.note("From a pipe, a line that begins with ! is sent as a message. --shell would run it.", dim=True)
    text = line.strip()
    if line[:1].isspace() and text.startswith("/") and await _calls_a_skill(chat, text):
        text = f" {text}"  # The space keeps it a plain message.
    return await chat.say(text) if text else None


async def _calls_a_skill(chat: Conversation, text: str) -> bool:
    return bool(skill_named(text.split()[0][1:], await chat.skills()))


async def _slashed(chat: Conversation, typed: Typed, line: str) -> Response:
    if isinstance(checked := await chat.service.engine.commands.check(typed, "cli", ""), str):
        return checked
    name, added = canonical(checked.name, _ALIASES), chat.service.engine.commands.added
    if command := COMMANDS.get(name):
        if checked.arguments and not command.takes_text:
            output.note(f"/{name} takes no text, so the text after it was not sent.")
        return await command.run(chat, checked.arguments)
    if name in added:
        return await added[name].run(checked.arguments)
    if skill_named(name, skills := await chat.skills()):
        return await chat.say(line.strip() if checked == typed else f"/{name} {checked.arguments}".strip())
    unknown = no_such_command(name, [*COMMANDS, *added, *skills])
    raise InvalidInputError(f"{unknown} To send it as a message, put a space first.")


async def _stored(chat: Conversation, limit: int | None = None) -> list[Turn]:
    """The session's turns, newest first."""
    wanted, most = TurnFilter(chat.session), flags.how_many(limit, as_json=True)
    return await chat.service.turns(wanted, most) if chat.session else []


async def _stop(chat: Conversation, _: str) -> Response:
    if chat.shell:
        chat.shell.interrupt()
    turns = await chat.open_turns()
    for turn in reversed(turns):  # Stopping the oldest first would let the next turn start.
        await chat.service.stop(turn.id)
    return None if turns or chat.shell else "Nothing is running. Ctrl-D or /quit leaves."


async def _new(chat: Conversation, _: str) -> Response:
    await chat.reset()
    return "The model now starts from an empty history."


async def resume(chat: Conversation, words: str) -> Response:
    """Go on with the conversation that a number or words name, or else offer those that match."""
    picker = await Picker.load(chat.service)
    listed = (chat.listed or picker).matches
    if words.isdecimal() and len(words) < 6 and 0 < int(words) <= len(listed):
        return await chat.resume(listed[int(words) - 1])
    picker.narrow(words)
    if words and (meant := picker.meant()):
        return await chat.resume(meant)
    if not picker.matches:
        raise NotFoundError(f'No conversation matches "{one_line(words, 60)}". /resume lists them.')
    chat.listed = picker
    return picker


async def _compress(chat: Conversation, focus: str) -> Response:
    if focus:
        raise InvalidInputError("Nothing was done: /compress takes no text. Send it alone, and then your message.")
    if not await chat.last_turn():
        return "There is no history to summarise yet."
    chat.compacts_next = True
    return "The older part of this conversation will be summarised, before your next message is answered."


async def _retry(chat: Conversation, more: str) -> Response:
    if more:
        raise InvalidInputError("Nothing was sent: /retry takes no text. To change the message, find it with Up.")
    if last := await chat.last_sent():
        accepted = await chat.service.accepted(last)
        return await chat.send(accepted.message, [accepted.context])
    return "There is no message to send again."


async def _steer(chat: Conversation, text: str) -> Response:
    if not text:
        return "Write /steer MESSAGE."
    if chat.asked:
        output.note("The model reads this once you have answered its request.", dim=True)
    return await chat.say(text, busy="steer")


async def _attach(chat: Conversation, arguments: str) -> Response:
    """A terminal quotes the path of a file that is dropped on it, or escapes its spaces."""
    if not (typed := re.match(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\])+(?!\S)""", arguments)):
        return "Write /file PATH MESSAGE. Put a path with spaces in quotes."
    (path,) = shlex.split(typed[0])
    return await chat.say(arguments[typed.end() :].strip(), [expanded(path)])


async def _approve(chat: Conversation, arguments: str) -> Response:
    return await _decide(chat, approval_with(arguments))


async def _deny(chat: Conversation, reason: str) -> Response:
    return await _decide(chat, denial_with(reason))


async def _decide(chat: Conversation, decision: Decision) -> Response:
    if chat.asked is None:
        return "Nothing is waiting for a decision."
    await asking.decide(chat.service, chat.asked.turn, chat.asked.pending, decision)
    return None


async def _status(chat: Conversation, _: str) -> Response:
    rows = [("session", chat.session or "new"), *(await chat.status()).rows(), ("workspace", str(chat.workspace))]
    rows += [("last turn", f"{turn.id}, {wording.state(turn)}") for turn in await _stored(chat, 1)]
    return output.table(rows)


async def _model(chat: Conversation, name: str) -> Response:
    if name:
        chat.choose(replace(chat.options, model=name))
    return f"The model is {chat.model}."


async def _usage(chat: Conversation, _: str) -> Response:
    turns = await _stored(chat)
    rows = [("last turn", phrases.spending(turns[:1])), ("session", phrases.spending(turns))]
    return output.table(rows) if turns else "Nothing has been used yet."


async def _tasks(chat: Conversation, arguments: str) -> Response:
    from turnkeeper.features.board.listing import listing

    return _plain(await chat.service.engine.store.read(listing, chat.service, arguments))


async def _jobs(chat: Conversation, arguments: str) -> Response:
    from turnkeeper.features.cron.listing import listing

    return _plain(await chat.service.engine.store.read(listing, chat.service, arguments))


def _plain(text: str) -> str:
    """A listing is Markdown for chat apps, and a terminal needs none of its marks."""
    return re.sub(r"(?ms)^`(\S+)` ([^\n]+)\n(`{3,})\n(.*?)\n\3$", r"\1 \2\n\4", text)


async def _skills(chat: Conversation, words: str) -> Response:
    skills, taken, wanted = await chat.skills(), {*summaries(chat), *_ALIASES}, words.casefold().split()
    rows = [
        (f"/{name}", one_line(about, 100))
        for name, about in sorted(skills.items())
        if name not in taken and all(word in f"{name} {about}".casefold() for word in wanted)
    ]
    return output.table(rows) if rows else "No skill matches that." if words and skills else "There are no skills."


async def _help(chat: Conversation, name: str) -> Response:
    rows = [(f"/{name}", summary) for name, summary in summaries(chat).items()]
    wanted = [row for row in rows if row[0] == f"/{canonical(name.removeprefix('/'), _ALIASES)}"]
    if name and not wanted:
        raise InvalidInputError(no_such_command(one_line(name.removeprefix("/"), 40), summaries(chat)))
    return output.table(wanted or [*rows, *_OTHER_INPUT])


async def _quit(chat: Conversation, _: str) -> Response:
    await _stop(chat, "")
    chat.is_over = True
    return None


COMMANDS = {
    "new": Command(_new, "Start from an empty history, and stop what is running. Also /reset and /clear."),
    "resume": Command(resume, "Choose an earlier conversation: /resume [NUMBER | WORDS]. Also /sessions.", True),
    "stop": Command(_stop, "Stop the turn, and cancel those that are queued. Also Ctrl-C."),
    "steer": Command(_steer, "Add a message to the running turn, which reads it at its next step.", True),
    "retry": Command(_retry, "Send the last message again.", True),
    "compress": Command(_compress, "Summarise the older history, before the next message. Also /compact.", True),
    "file": Command(_attach, "Send a file with a message: /file PATH MESSAGE.", True),
    "approve": Command(_approve, "Allow the call that is waiting. Also y. /approve always, or a, remembers it.", True),
    "deny": Command(_deny, "Refuse it. Also n. /deny REASON, or n REASON, tells the model why.", True),
    "status": Command(_status, "Show the session, the model, the context used and the cost."),
    "model": Command(_model, "Show the model, or change it with /model [PROVIDER:]NAME.", True),
    "usage": Command(_usage, "Show tokens and cost."),
    "tasks": Command(_tasks, "List your tasks on the board. Also /tasks STATE, or /tasks ID for one.", True),
    "jobs": Command(_jobs, "List your scheduled jobs.", True),
    "skills": Command(_skills, "List the skills, each of which /NAME MESSAGE calls.", True),
    "help": Command(_help, "Show this.", True),
    "quit": Command(_quit, "Stop what is running, and leave. Also /exit and Ctrl-D."),
}
_ALIASES = {"reset": "new", "clear": "new", "exit": "quit", "sessions": "resume", "compact": "compress"}
_OTHER_INPUT = (
    ("@PATH", "Send a file's text or a folder's entries with the message. Tab completes the path."),
    ("!COMMAND", "Run it in your own shell. The model sees the output with your next message, but not after !!."),
    ("Alt-Enter", "Begin a new line."),
    ("Up, Ctrl-R", "Find an earlier message."),
)
