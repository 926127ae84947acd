"""What observers are to be told of that is in no turn's journal: a reset, or a change on the task board."""

import itertools
import logging
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct

from turnkeeper.store.ids import new_id
from turnkeeper.store.notifications import ObserversBehind
from turnkeeper.store.protocol import Db

log = logging.getLogger(__name__)
_LOCK = "happenings"


class SystemEvent(Struct, frozen=True):
    id: str
    name: str
    details: dict[str, Any]


async def add(db: Db, /, name: str, now: float, **details: object) -> None:
    body = db.vault.seal(SystemEvent(new_id("h", now), name, details))
    await db.run("INSERT INTO happenings (owner, body) VALUES ($1, $2)", db.me, body)
    db.notify(ObserversBehind())


async def due(db: Db) -> set[str]:
    """The observers that we have something to tell: our own, or what a process has left behind."""
    rows = await db.run("SELECT DISTINCT observer, owner FROM happenings")
    return {observer for observer, owner in rows if owner == db.me or not await db.is_alive(owner)}


async def take(db: Db, observer: str, everybody: Collection[str]) -> tuple[int, SystemEvent] | None:
    """The oldest that is ours to tell this observer. New ones are first shared out, as a copy for each."""
    await db.lock(_LOCK)
    rows = await db.run("SELECT DISTINCT observer, owner FROM happenings WHERE observer IN ('', $1)", observer)
    for name, owner in rows:
        if not await db.is_alive(owner):
            await db.run("UPDATE happenings SET owner = $3 WHERE observer = $1 AND owner = $2", name, owner, db.me)
    new = await db.run("DELETE FROM happenings WHERE observer = '' AND owner = $1 RETURNING n, body", db.me)
    for (_, body), name in itertools.product(sorted(map(tuple, new)), everybody):
        await db.run("INSERT INTO happenings (owner, body, observer) VALUES ($1, $2, $3)", db.me, body, name)
    query = "SELECT n, body FROM happenings WHERE observer = $1 AND owner = $2 ORDER BY n LIMIT 1"
    while rows := await db.run(query, observer, db.me):
        ((n, body),) = rows
        try:
            return n, db.vault.open(body, SystemEvent, masked=True)
        except msgspec.DecodeError:  # it would hold up all later ones
            log.error("An event for the %s is damaged in the store, and is dropped.", observer)
            await finish(db, n)
    return None


async def finish(db: Db, n: int) -> None:
    await db.run("DELETE FROM happenings WHERE n = $1", n)


async def write_off(db: Db, installed: Collection[str]) -> None:
    """Drop what dead processes owed to other observers than these."""
    for observer, owner in await db.run("SELECT DISTINCT observer, owner FROM happenings WHERE observer <> ''"):
        if observer not in installed and not await db.is_alive(owner):
            await db.run("DELETE FROM happenings WHERE observer = $1 AND owner = $2", observer, owner)


async def forget(db: Db, detail: str, values: Collection[str]) -> None:
    """Drop the waiting events in which that detail has one of these values."""
    for n, body in await db.run("SELECT n, body FROM happenings"):
        if db.vault.open(body, SystemEvent, masked=True).details.get(detail) in values:
            await finish(db, n)
