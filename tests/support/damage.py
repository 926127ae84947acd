"""Harming a site's store behind its back."""

import contextlib

import apsw
import asyncpg

from turnkeeper.app.wiring import load_home

_PAGE = 4096


async def tamper(site, sql, *parameters):
    """Run a statement on either store, with the triggers that guard it switched off."""
    if url := load_home(site.home).settings.store.url:
        settings = {"search_path": "turnkeeper", "session_replication_role": "replica"}
        connection = await asyncpg.connect(url, server_settings=settings)
        try:
            return [tuple(row) for row in await connection.fetch(sql, *parameters)]
        finally:
            await connection.close()
    with contextlib.closing(apsw.Connection(str(site.home / "state.db"))) as connection:
        connection.set_busy_timeout(5000)
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        return connection.execute(sql.replace("$", "?"), parameters).fetchall()


@contextlib.asynccontextmanager
async def garbled(site, turn, seq):
    """Meanwhile, an entry of the turn with that number is no JSON."""
    change = "UPDATE entries SET body = $3 WHERE turn = $1 AND seq = $2"
    ((body,),) = await tamper(site, "SELECT body FROM entries WHERE turn = $1 AND seq = $2", turn, seq)
    await tamper(site, change, turn, seq, body[:-5])
    try:
        yield
    finally:
        await tamper(site, change, turn, seq, body)


def zero_the_root_of(home, name):
    """Of a table or an index of a SQLite store that is closed."""
    with contextlib.closing(apsw.Connection(str(home / "state.db"))) as connection:
        page = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (name,)).get
    _zero(home, page - 1)


def zero_the_page_with(home, text):
    _zero(home, (home / "state.db").read_bytes().index(text.encode()) // _PAGE)


def _zero(home, page):
    with (home / "state.db").open("r+b") as file:
        file.seek(page * _PAGE)
        file.write(bytes(_PAGE))
