"""The rules that are remembered when a person approves a call for always."""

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
    rules = await db.column("SELECT rule FROM approvals WHERE person = $user", user=user)
    return frozenset(db.vault.open(rule, Rule) for rule in rules)


async def remember(db: Db, user: str, rules: Iterable[Rule], now: float) -> None:
    await db.lock(f"approvals of {user}")
    known = await rules_of(db, user)
    query = "INSERT INTO approvals (id, person, rule, created_at) VALUES ($id, $user, $rule, $now)"
    for rule in rules:
        if rule not in known:
            await db.run(query, id=new_id("a", now), user=user, rule=db.vault.seal(rule), now=now)


async def newest(db: Db, user: str | None, limit: int, after: int | None = None) -> tuple[list[Approval], int | None]:
    """Returns a page of masked approvals, newest first, and the cursor for the rest. `user` limits it to theirs."""
    rows, rest = await page(db, f"SELECT {_COLUMNS} FROM approvals", limit, after, person=user)
    return [_approval(db, row) for row in rows], rest


async def revoke(db: Db, approval: str, user: str | None = None) -> Approval:
    """With `user`, another person's approval is not found."""
    query = f"DELETE FROM approvals WHERE id = $id AND person = coalesce($user, person) RETURNING {_COLUMNS}"
    for row in await db.run(query, id=approval, user=user):
        return _approval(db, row)
    raise NotFoundError(f"There is no remembered approval {one_line(approval, 80)!r}.")


def _approval(db: Db, row: Row) -> Approval:
    rule = db.vault.open(row.rule, Rule, masked=True)
    return Approval(row.id, row.person, rule.kind, rule.value, rule.folder or None, instant(row.created_at))
