"""A page of a list, newest first."""

from turnkeeper.store.protocol import Db, Row


async def page(db: Db, select: str, limit: int, after: int | None, **equal: object) -> tuple[list[Row], int | None]:
    """Returns the rows and the next cursor. `select` must include `n`. A None in `equal` matches any value."""
    where = "".join(f" AND {column} = ${column}" for column, value in equal.items() if value is not None)
    where += "" if after is None else " AND n < $after"
    rows = await db.run(f"{select} WHERE TRUE{where} ORDER BY n DESC LIMIT $most", most=limit + 1, after=after, **equal)
    return rows[:limit], rows[limit - 1].n if len(rows) > limit else None
