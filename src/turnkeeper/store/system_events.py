"""Events for observers that are in no turn's journal, such as a session's reset."""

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


class SystemEvent(Struct, frozen=True):
    id: str
    name: str
    details: dict[str, Any]


async def add(db: Db, /, name: str, now: float, **details: object) -> None:
    body = db.vault.seal(SystemEvent(new_id("h", now), name, details))
    await db.run("INSERT INTO happenings (owner, body) VALUES ($db.me, $body)", body=body)
    db.notify(ObserversBehind())


async def due(db: Db) -> set[str]:
    """Returns the observers for which an event waits that is ours, or that a dead process has left behind."""
    rows = await db.run("SELECT DISTINCT observer, owner FROM happenings")
    return {observer for observer, owner in rows if owner == db.me or not await db.is_alive(owner)}


async def take(db: Db, observer: str, everybody: Collection[str]) -> tuple[int, SystemEvent] | None:
    """Returns our oldest event for this observer. Each new event is first split into one copy for each observer."""
    await db.lock("happenings")
    query = "SELECT DISTINCT observer, owner FROM happenings WHERE observer IN ('', $observer)"
    take_over = "UPDATE happenings SET owner = $db.me WHERE observer = $name AND owner = $owner"
    for name, owner in await db.run(query, observer=observer):
        if not await db.is_alive(owner):
            await db.run(take_over, name=name, owner=owner)
    new = await db.run("DELETE FROM happenings WHERE observer = '' AND owner = $db.me RETURNING n, body")
    for (_, body), to in itertools.product(sorted(new), everybody):
        await db.run("INSERT INTO happenings (owner, body, observer) VALUES ($db.me, $body, $to)", body=body, to=to)
    query = "SELECT n, body FROM happenings WHERE observer = $observer AND owner = $db.me ORDER BY n LIMIT 1"
    while rows := await db.run(query, observer=observer):
        ((n, body),) = rows
        try:
            return n, db.vault.open(body, SystemEvent, masked=True)
        except msgspec.DecodeError:  # A damaged event would hold up all later ones.
            log.error("An event for the %s is damaged in the store, and is dropped.", observer)
            await finish(db, n)
    return None


async def finish(db: Db, n: int) -> None:
    await db.run("DELETE FROM happenings WHERE n = $n", n=n)


async def write_off(db: Db, installed: Collection[str]) -> None:
    """Drops the events that dead processes left for observers that are not installed."""
    for observer, owner in await db.run("SELECT DISTINCT observer, owner FROM happenings WHERE observer <> ''"):
        if observer not in installed and not await db.is_alive(owner):
            await db.run("DELETE FROM happenings WHERE observer = $name AND owner = $owner", name=observer, owner=owner)


async def forget(db: Db, detail: str, values: Collection[str]) -> None:
    """Drop the waiting events in which that detail has one of these values."""
    for n, body in await db.run("SELECT n, body FROM happenings"):
        if db.vault.open(body, SystemEvent, masked=True).details.get(detail) in values:
            await finish(db, n)
