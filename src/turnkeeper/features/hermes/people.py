"""Whose each of Hermes' chats and sessions is. Whatever may be somebody else's never goes to the owner."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.hermes.move import Json

PLATFORMS = ("telegram", "discord", "slack", "matrix")
OTHER_PLATFORMS = (
    *("whatsapp", "signal", "email", "sms", "mattermost", "feishu", "dingtalk", "wecom", "weixin"),
    *("bluebubbles", "qqbot", "yuanbao", "teams", "line", "irc", "google_chat", "homeassistant", "ntfy"),
    *("photon", "raft", "simplex", "relay", "whatsapp_cloud", "wecom_callback"),
)
UNKNOWN = "hermes:unknown"  # the member who gets what cannot be traced to a person
_OWNERS_SOURCES = ("cli", "tui", "desktop", "acp", "local", "api_server", "webhook")
WORKER = "kanban"  # the source that we give to a task's session, which Hermes records as the terminal's
_FOR_ANYBODY = ("cron", "subagent", WORKER)  # sessions that work for whoever made them
_SESSION_KEY = re.compile(r"agent:[^:]+:\w+:(?P<chat_type>\w+):(?P<chat_id>![^:]+:[^:]+|[^:]+)")
_DIRECT_CHAT_IDS = {"telegram": r"\d+", "slack": r"D\w+"}


class Place(NamedTuple):
    """Who wrote, as PLATFORM:ID, and in which group. With neither, it is the owner at the terminal."""

    account: str = ""
    group: str = ""

    def options(self, users: Mapping[str, str]) -> TurnOptions:
        """`users` has the user of each account that is served. Any other account is a member of its own."""
        return TurnOptions(user=users.get(self.account, self.account or OWNER), group=self.group)


def _name(platform: str, identity: object) -> str:
    return one_line(clean(f"{platform}:{identity}"), 200)


def _place(platform: str, chat: str, user: object, kind: object) -> Place:
    """A chat that is not known to be direct counts as a group, which is told nobody's private memory."""
    is_direct = (
        kind in ("dm", "private") if kind else not chat or re.fullmatch(_DIRECT_CHAT_IDS.get(platform, ""), chat)
    )
    if is_direct:
        return Place(_name(platform, user or (platform == "telegram" and chat) or f"unknown-{chat}".rstrip("-")))
    return Place(_name(platform, user or "unknown"), _name(platform, chat or "unknown"))


class Chats:
    """What Hermes' sessions show of its chats. `sessions` are the rows of that table."""

    def __init__(self, sessions: Sequence[Json]) -> None:
        self._sessions = {session["id"]: session for session in sessions}
        self._own: dict[str, Place] = {}  # by session
        self._chats: dict[tuple[str, str], Place] = {}
        self.jobs: dict[str, Place] = {}  # by Hermes' id for the job
        self.tasks: dict[str, Place] = {}  # by Hermes' id for the task
        for session in sessions:
            source, said = str(session.get("source")), _origin(session)
            chat, user = str(said.get("chat_id") or ""), said.get("user_id")
            is_a_chat = chat or user or source in (*PLATFORMS, *OTHER_PLATFORMS)
            is_a_child = not (chat or user) and session.get("parent_session_id") in self._sessions
            if is_a_chat and not is_a_child and source not in (*_OWNERS_SOURCES, *_FOR_ANYBODY):
                self._own[session["id"]] = place = _place(source, chat, user, said.get("chat_type"))
                self._chats |= {(source, chat): place} if chat else {}

    def of(self, platform: str, chat: str, user: object = None) -> Place:
        if platform in _OWNERS_SOURCES:
            return Place()
        if not (known := self._chats.get((platform, chat))):
            return _place(platform, chat, user, None)
        return Place(_name(platform, user or "unknown"), known.group) if known.group else known

    def of_session(self, session_id: object, *, is_shared: bool) -> Place:
        """A child or a continuation is its parent's. `is_shared` says that the home serves other people too."""
        line: dict[str, None] = {}
        session: Json = {"source": "subagent"}
        while session_id in self._sessions and session_id not in line and session_id not in self._own:
            line[str(session_id)], session = None, self._sessions[session_id]
            session_id = session.get("parent_session_id")
        if place := self._own.get(str(session_id)):
            return place
        job = re.fullmatch(r"cron_(.+)_\d{8}_\d{6}", str(session.get("id")))
        if job and job[1] in self.jobs:
            return self.jobs[job[1]]
        if session.get("task") in self.tasks:
            return self.tasks[session["task"]]
        return Place(UNKNOWN) if is_shared and session.get("source") in _FOR_ANYBODY else Place()

    @property
    def places(self) -> set[Place]:
        return {*self._own.values(), *self.jobs.values()}


def _origin(session: Json) -> Json:
    """Older sessions have no columns for their chat, and may have it only in their key."""
    said: Json = found.groupdict() if (found := _SESSION_KEY.match(str(session.get("session_key")))) else {}
    with contextlib.suppress(ValueError, TypeError):
        said |= {key: value for key, value in dict(json.loads(session.get("origin_json") or "{}")).items() if value}
    return said | {key: session[key] for key in ("user_id", "chat_id", "chat_type") if session.get(key)}


class People(NamedTuple):
    """Hermes' chats, and our user for each account."""

    chats: Chats
    users: Mapping[str, str]

    @property
    def is_shared(self) -> bool:
        """Whether anybody but the owner has used Hermes, or may use this home."""
        spaces = {place.options(self.users).space for place in self.chats.places}
        return bool({*spaces, *self.users.values()} - {OWNER})
