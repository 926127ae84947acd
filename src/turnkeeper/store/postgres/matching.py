"""The newest turns that hold some terms.

GIN finds rows in no order, so it would read every match to find the newest. Each row is therefore indexed under its era
too, which is a run of turn numbers, and a common term is asked for a few eras at a time.
"""

from collections.abc import Sequence

from turnkeeper.store.protocol import Db

_ERA = 4096  # as in `terms_of`
_FIRST_ERAS, _MOST_ERAS = 2, 16
_MOST_NAMED_ERAS = 48  # in one lookup. A wider range is left to the rows.
# Times the limit. If few rows are expected, all are asked for at once, with room for the estimate to be wrong.
_FEW, _LEEWAY = 2, 4


async def matching(db: Db, terms: Sequence[Sequence[str]], first: int, last: int, limit: int | None) -> list[int]:
    if limit is None:
        return sorted(await _any_order(db, terms, first, last, None), reverse=True)
    found: list[int] = []
    newest, count, may_be_rare = last // _ERA, _FIRST_ERAS, True
    while first <= last and len(found) < limit:
        seen, left = newest - last // _ERA, last // _ERA - first // _ERA + 1
        if may_be_rare and count > _MOST_ERAS and len(found) * left < limit * _FEW * seen:
            if len(rest := await _any_order(db, terms, first, last, limit * _LEEWAY)) < limit * _LEEWAY:
                return (found + sorted(rest, reverse=True))[:limit]
            may_be_rare = False
        start = (last // _ERA - (step := min(count, _MOST_ERAS)) + 1) * _ERA
        found += sorted(await _any_order(db, terms, max(start, first), last, None), reverse=True)
        last, count = start - 1, 1 + (seen + step) * (limit - len(found)) // (len(found) + 1)
    return found[:limit]


async def _any_order(db: Db, terms: Sequence[Sequence[str]], first: int, last: int, limit: int | None) -> list[int]:
    """Only GIN may serve this: any other plan would split the text of each row that it passes."""
    if 0 < len(eras := range(first // _ERA, last // _ERA + 1)) <= _MOST_NAMED_ERAS:
        terms = [*terms, [f"era:{era}" for era in eras]]
    every = [one[0] for one in terms if len(one) == 1]
    choices = {f"any{place}": one for place, one in enumerate(one for one in terms if len(one) > 1)}
    tests = ["@> $every"] * bool(every) + [f"&& ${name}" for name in choices]
    where = " AND ".join(f"terms_of(rowid, body) {test}" for test in tests)
    query = f"SELECT rowid FROM texts WHERE {where} AND rowid + 0 BETWEEN $first AND $last LIMIT $most"
    rows = f"SELECT array_agg(rowid) FROM ({query}) found"  # One value is much quicker to receive than many rows.
    return await db.value(rows, every=every, first=first, last=last, most=limit, **choices) or []
