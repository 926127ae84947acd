"""The newest turns that hold some terms.

GIN finds rows in no order, so it would read every match to find the newest. Each row is therefore indexed under its era
too, which is a run of turn numbers, and a common term is asked for a few eras at a time.
"""

from collections.abc import Sequence

from turnkeeper.store.protocol import Db

_ERA = 4096  # as in `terms_of`
_FIRST_ERAS, _MOST_ERAS = 2, 64


async def matching(db: Db, terms: Sequence[Sequence[str]], first: int, last: int, limit: int | None) -> list[int]:
    found: list[int] = []
    newest, count = last // _ERA, _FIRST_ERAS
    while first <= last and (limit is None or len(found) < limit):
        if limit is None or count > _MOST_ERAS or (last // _ERA - count + 1) * _ERA <= first:
            return found + await _within(db, terms, first, last, limit and limit - len(found))
        eras = range(last // _ERA - count + 1, last // _ERA + 1)
        found += await _within(db, [*terms, [f"era:{era}" for era in eras]], first, last, limit - len(found))
        last, seen = eras[0] * _ERA - 1, newest - eras[0] + 1
        count = 1 + seen * (limit - len(found)) // (len(found) + 1)
    return found


async def _within(db: Db, terms: Sequence[Sequence[str]], first: int, last: int, limit: int | None) -> list[int]:
    """Only GIN may serve this: any other plan would split the text of each row that it passes."""
    every = [one[0] for one in terms if len(one) == 1]
    choices = {f"any{place}": one for place, one in enumerate(one for one in terms if len(one) > 1)}
    tests = ["@> $every"] * bool(every) + [f"&& ${name}" for name in choices]
    where = " AND ".join(f"terms_of(rowid, body) {test}" for test in tests)
    query = f"SELECT rowid FROM texts WHERE {where} AND rowid + 0 BETWEEN $first AND $last ORDER BY rowid + 0 DESC"
    return await db.column(f"{query} LIMIT $most", every=every, first=first, last=last, most=limit, **choices)
