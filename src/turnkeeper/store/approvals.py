"""The rules that people have had remembered by approving a call for always."""

from collections.abc import Iterable

from turnkeeper.core.entries import Rule
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Approval, instant
from turnkeeper.store.ids import new_id
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

_COLUMNS = "n, id, person, rule, created_at"


async def rules_of(db: Db, user: str) -> frozenset[Rule]:
    rows = await db.run("SELECT rule FROM approvals WHERE person = $1", user)
    return frozenset(db.vault.open(rule, Rule) for (rule,) in rows)


async def remember(db: Db, user: str, rules: Iterable[Rule], now: float) -> None:
    await db.lock(f"approvals of {user}")
    known = await rules_of(db, user)
    for rule in rules:
        if rule not in known:
            await db.run(
                "INSERT INTO approvals (id, person, rule, created_at) VALUES ($1, $2, $3, $4)",
                *(new_id("a", now), user, db.vault.seal(rule), now),
            )


async def newest(db: Db, user: str | None, limit: int, after: int | None = None) -> tuple[list[Approval], int | None]:
    """A page of approvals, newest first and masked, and the cursor for the rest. With `user`, only theirs."""
    rows, rest = await page(db, f"SELECT {_COLUMNS} FROM approvals", {"person =": user}, limit, after)
    return [_approval(db, row) for row in rows], rest


async def revoke(db: Db, approval: str, user: str | None = None) -> Approval:
    """With `user`, only one of that person's."""
    query = f"DELETE FROM approvals WHERE id = $1 AND person = coalesce($2, person) RETURNING {_COLUMNS}"
    for row in await db.run(query, approval, user):
        return _approval(db, row)
    raise NotFoundError(f"There is no remembered approval {one_line(approval, 80)!r}.")


def _approval(db: Db, row: Row) -> Approval:
    _, approval, person, body, created_at = row
    rule = db.vault.open(body, Rule, masked=True)
    return Approval(approval, person or None, rule.kind, rule.value, rule.folder or None, instant(created_at))
