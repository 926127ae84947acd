"""Comparing the blobs that the store lists with the bytes that are there, for `doctor`."""

import contextlib
import math
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from turnkeeper.config.home import BLOBS_FOLDER, Home
from turnkeeper.core.errors import StoreError
from turnkeeper.core.files import shown_size
from turnkeeper.core.text import count
from turnkeeper.store.blobs import rows
from turnkeeper.store.blobs.blobs import Blobs, LostBlobError
from turnkeeper.store.blobs.bucket import Bucket
from turnkeeper.store.blobs.rows import PlaceName
from turnkeeper.store.blobs.spool import as_store_errors
from turnkeeper.store.blobs.uses import IS_KEPT, USES, described
from turnkeeper.store.protocol import Db
from turnkeeper.system.threads import in_thread

_MOST_READ = 500_000_000  # bytes that an ordinary run hashes
_LEAST_COST = 250_000  # Fetching even the smallest blob takes about as long as this many bytes.
_MOST_NAMED = 20
_PAGE = 2000
_WHERE: dict[PlaceName, str] = {"disk": f"{BLOBS_FOLDER}/", "database": "PostgreSQL", "bucket": "the bucket"}


class Report(Struct):
    problems: list[str] = []
    warnings: list[str] = []


class _Listed(Struct, frozen=True):
    name: str
    bytes: int
    place: PlaceName
    is_kept: bool
    is_distrusted: bool
    is_left_out: bool


async def inspect(home: Home, blobs: Blobs, *, reads_all: bool) -> Report:
    """Every blob's size is checked, which takes only a listing. Unless `reads_all`, only a part is hashed too."""
    inspection = _Inspection(home, blobs, math.inf if reads_all else _MOST_READ)
    listed = await _all_listed(blobs)
    for place in sorted({"disk", blobs.place_for_new, *(blob.place for blob in listed)}):
        try:
            await inspection.check(place, [blob for blob in listed if blob.place == place])
        except StoreError as error:
            inspection.report.problems.append(str(error))
    if unread := inspection.unread:
        files = f"{count(len(unread), 'stored file')} ({shown_size(sum(unread))})"
        inspection.report.warnings.append(f"Only the size of {files} was checked. `--all-files` reads them too.")
    if home.settings.store.url and (local := sum(blob.is_kept and blob.place == "disk" for blob in listed)):
        inspection.report.warnings.append(
            f"The cluster keeps {count(local, 'file')} in {BLOBS_FOLDER}/, "
            "which only nodes that share that folder can read. "
            "To move them, take a backup on a node that has them, and restore it with `turnkeeper store copy`."
        )
    return inspection.report


class _Inspection:
    def __init__(self, home: Home, blobs: Blobs, allowance: float) -> None:
        self.report, self.unread = Report(), list[int]()
        self._home, self._blobs, self._allowance = home, blobs, allowance

    async def check(self, place: PlaceName, listed: Sequence[_Listed]) -> None:
        sizes = await self._sizes(place)
        if strays := sizes.keys() - {blob.name for blob in listed}:
            strays -= {blob.name for blob in await _all_listed(self._blobs) if blob.place == place}  # stored just now
            self._report_strays(place, [sizes[name] for name in strays])
        lost = [one for one in listed if one.is_kept and not await self._is_whole(one, sizes.get(one.name, 0))]
        if left_out := [blob.name for blob in lost if blob.is_left_out and blob.name not in sizes]:
            self.report.warnings.append(
                f"{count(len(left_out), 'stored file was', 'stored files were')} left out of the backup that this "
                f"store comes from, as its RESTORE.txt says: {await self._named(left_out)}. Sessions go on without."
            )
        await self._report_lost(place, sorted({blob.name for blob in lost} - set(left_out)), sizes)

    async def _sizes(self, place: PlaceName) -> dict[str, int]:
        if isinstance(bucket := self._blobs.place(place), Bucket):
            return await bucket.sizes()
        if place == "database":
            return await self._blobs.store.read(_sizes_of_chunks)
        return await in_thread(_sizes_in, self._home.path / BLOBS_FOLDER)

    async def _is_whole(self, blob: _Listed, size: int) -> bool:
        if size != blob.bytes:
            return False
        if not blob.is_distrusted:
            if (cost := max(size, _LEAST_COST)) > self._allowance:
                self.unread.append(size)
                return True
            self._allowance -= cost
        try:
            async for _ in self._blobs.chunks(blob.name):
                pass
        except LostBlobError:
            return False
        return True

    async def _report_lost(self, place: PlaceName, names: Sequence[str], present: Collection[str]) -> None:
        lost: list[tuple[str, str]] = []
        for start in range(0, len(names), _PAGE // 10):
            lost += await self._blobs.store.write(_distrust, names[start : start + _PAGE // 10])
        for name, uses in lost[:_MOST_NAMED]:
            how = "is corrupt in" if name in present else "is missing from"
            cure = "Restore a backup" if place == "database" else f"Copy it there from a backup's {BLOBS_FOLDER}/"
            self.report.problems.append(
                f"The stored file {name} {how} {_WHERE[place]}. It belongs to {uses}. "
                f"{cure}, or delete what it belongs to. Sessions go on without it."
            )
        if more := len(lost[_MOST_NAMED:]):
            self.report.problems.append(f"{more:,} more in {_WHERE[place]} are missing or corrupt.")

    def _report_strays(self, place: PlaceName, sizes: Sequence[int]) -> None:
        if sizes:
            self.report.warnings.append(
                f"There {'is' if len(sizes) == 1 else 'are'} {count(len(sizes), 'stray file')} "
                f"({shown_size(sum(sizes))}) in {_WHERE[place]}, as after a restore or `store copy`. "
                "The store does not list them there, so deleting a session or a user never reaches them."
            )

    async def _named(self, names: Sequence[str]) -> str:
        shown = [f"that of {await self._blobs.store.read(_uses, name)}" for name in names[:5]]
        return "; ".join(shown + ["and more"] * (len(names) > 5))


async def _all_listed(blobs: Blobs) -> list[_Listed]:
    listed: list[_Listed] = []
    while page := await blobs.store.read(_page, listed[-1].name if listed else ""):
        listed += page
    return listed


async def _page(db: Db, after: str) -> list[_Listed]:
    query = f"""SELECT name, bytes, place, {IS_KEPT} AS is_kept, digest = '' AS is_distrusted, is_left_out
                FROM blobs WHERE name > $after ORDER BY name LIMIT $limit"""
    return [row.into(_Listed) for row in await db.run(query, after=after, limit=_PAGE)]


async def _uses(db: Db, name: str) -> str:
    return described(await db.column(USES, name=name))


async def _distrust(db: Db, names: Iterable[str]) -> list[tuple[str, str]]:
    """Returns the blobs that have not been deleted meanwhile, each with what it belongs to."""
    lost = [(name, uses) for name in names if (uses := await _uses(db, name))]
    for name, _ in lost:
        await rows.distrust(db, name)
    return lost


async def _sizes_of_chunks(db: Db) -> dict[str, int]:
    """PostgreSQL knows a value's length without reading it."""
    query = "SELECT blob, sum(octet_length(data)) AS bytes FROM blob_chunks GROUP BY blob"
    return {row.blob: row.bytes for row in await db.run(query)}


def _sizes_in(folder: Path) -> dict[str, int]:
    sizes = {}
    with as_store_errors(folder), contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):  # It has just been swept.
                sizes[entry.name] = entry.stat().st_size
    return sizes
