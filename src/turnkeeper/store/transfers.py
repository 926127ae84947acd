"""Moving what is stored from one space to another, when an account is linked or the people in a chat change."""

from collections.abc import Sequence

from turnkeeper.core.endings import Reason
from turnkeeper.core.people import GROUP, OWNER, session_key, shown_session, user_of
from turnkeeper.store import api_keys, budget_notices, deleted_chats, deletion, ledger, outbox, settling, spaces, unread
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.protocol import Db
from turnkeeper.store.spaces import Holder

_WITHHELD = "Other people are here now, so I have stopped, and will not post, what I was asked while this was private."


async def become_group(db: Db, features: Sequence[FeatureRows], group: str, home: str, now: float) -> None:
    """A chat that has become a group is one in all of its threads."""
    query = f"SELECT name FROM sessions WHERE account IS NOT NULL AND account <> '' AND {spaces.is_in_chat('name')}"
    direct = set(await db.column(query, chat=group))
    await deleted_chats.become_group(db, group)  # This comes second, so that a chat being deleted is found by one.
    if (kept := await deleted_chats.guards(db, group)) and kept.has_newcomers:
        direct.add(group)
    for session in sorted(direct):
        await enter_chat(db, features, session, Holder(GROUP + group, None), home, now)


async def enter_chat(db: Db, features: Sequence[FeatureRows], chat: str, holder: Holder, home: str, now: float) -> None:
    """Make a chat's session the holder's. Its past comes along only if the same account is in it.

    `home` is the chat that the channel's bare name stands for as a target.
    """
    await db.lock(chat)
    held, kept = await spaces.holder(db, chat), await deleted_chats.take(db, chat)
    is_for_others = held and held.space != holder.space and not (holder.account and holder.account == held.account)
    was_anothers = kept and kept.is_for_others_than(holder.account)
    if held and is_for_others:
        await _set_aside(db, chat, held.space)
    if is_for_others or was_anothers:
        targets = (chat, chat.partition(":")[0]) if chat == home else (chat,)
        for feature in features:
            await feature.leave_chat(db, targets, holder.space, held and spaces.past_of(chat, held.space))
    query = """INSERT INTO sessions (name, space, account, private_until, created_at, updated_at)
               VALUES ($chat, $holder.space, $holder.account, $private_until, $now, $now)
               ON CONFLICT (name) DO UPDATE SET space = $holder.space, account = $holder.account, is_closed = FALSE,
                   private_until = coalesce(nullif(sessions.private_until, 0), excluded.private_until)"""
    await db.run(query, chat=chat, holder=holder, private_until=kept.private_until if kept else 0, now=now)
    was_private = held and is_for_others and user_of(held.space)
    if was_anothers or (was_private and holder.account is None):  # With no account, the platform calls it a group.
        await _keep_private(db, chat, now)
    if not (is_for_others or was_anothers) and (held is None or held.space != holder.space):
        await hand_over(db, features, chat, holder.space)


async def hand_over(db: Db, features: Sequence[FeatureRows], chat: str, space: str) -> None:
    """Move a chat to another space, with its turns and all the work that was made in it."""
    sessions = [chat]
    for session in sessions:  # The list grows by the sessions that each one gave work to.
        await spaces.move(db, session, space)
        if user := user_of(space):
            await _change_turns(db, "person = $user", "session = $at AND person <> $user", at=session, user=user)
        made = await deletion.delegated_from(db, session)
        made += [one for feature in features for one in await feature.hand_over(db, session, space)]
        sessions += dict.fromkeys(made)


async def _keep_private(db: Db, chat: str, now: float) -> None:
    """Stop the chat's open turns, which have their user's memory, and withhold whatever is on its way to the chat."""
    open_turns = await db.column("SELECT n FROM turns WHERE session = $chat AND ended_at IS NULL ORDER BY n", chat=chat)
    for n in open_turns:
        await settling.stop(db, n, Reason.SESSION_RESET, now)
    if await outbox.withhold(db, chat) or open_turns:
        await outbox.add_note(db, [chat], _WITHHELD, now)


async def _set_aside(db: Db, chat: str, space: str) -> None:
    """The chat's past stays in its old space, in a session of its own, and the chat begins a new history."""
    if await db.run("SELECT 1 FROM turns WHERE session = $chat LIMIT 1", chat=chat):
        await _rename(db, chat, spaces.past_of(chat, space), space)
    await db.run("UPDATE sessions SET history = history + 1 WHERE name = $chat", chat=chat)
    await unread.forget(db, chat)


async def claim_for(db: Db, features: Sequence[FeatureRows], account: str) -> None:
    """Give an account the chats and turns that are the owner's only because the home had no users then."""
    query = "SELECT name FROM sessions WHERE account = $account AND space = $owner"
    for chat in await db.column(query, account=account, owner=OWNER):
        await hand_over(db, features, chat, account)
    sent = "origin = $channel AND sender = $account AND person = $owner"
    await _change_turns(db, "person = $account", sent, channel=account.partition(":")[0], account=account, owner=OWNER)


async def senders_in_groups(db: Db, channel: str) -> list[str]:
    """Returns the accounts that wrote in the channel's groups as the owner, as all did before the home had users."""
    query = """SELECT DISTINCT sender FROM sessions JOIN turns ON session = name
               WHERE substr(space, 1, length($prefix)) = $prefix AND sender IS NOT NULL AND person || '' = $owner"""
    return await db.column(query, prefix=f"{GROUP}{channel}:", owner=OWNER)


async def give_group_turns(db: Db, account: str, old: str, new: str) -> None:
    sent = "sender = $account AND person = $old AND session IN (SELECT name FROM sessions WHERE space LIKE '#%')"
    await _change_turns(db, "person = $new", sent, account=account, old=old, new=new)


async def has_things(db: Db, user: str) -> bool:
    tables = {"sessions": "space"} | dict.fromkeys(("turns", "api_keys", "approvals", "spending", "files"), "person")
    query = " UNION ALL ".join(f"SELECT 1 FROM {table} WHERE {column} = $user" for table, column in tables.items())
    return bool(await db.run(f"{query} LIMIT 1", user=user))


async def merge_user(db: Db, features: Sequence[FeatureRows], old: str, new: str) -> None:
    """Give all that one user has to another. A named session with an open turn stays, until this is run again."""
    for feature in features:
        await feature.lock(db)
    for session in await db.column("SELECT name FROM sessions WHERE space = $old ORDER BY name", old=old):
        await db.lock(session)
        if (name := shown_session(session)) == session:
            await spaces.move(db, session, new)
        elif not await db.run("SELECT 1 FROM turns WHERE session = $session AND ended_at IS NULL", session=session):
            is_taken = await spaces.holder(db, session_key(new, name))
            await _rename(db, session, session_key(new, f"{name} ({old})" if is_taken else name), new)
            await db.run("DELETE FROM sessions WHERE name = $session", session=session)
    await _change_turns(db, "person = $new", "person = $old", old=old, new=new)
    for session in await db.column("SELECT DISTINCT session FROM turns WHERE person = $old ORDER BY 1", old=old):
        await db.lock(session)  # These turns are open. Each goes on as the new user when it is next claimed.
    is_twice = """EXISTS (SELECT 1 FROM quotations own WHERE own.person = $new
                  AND (own.turn, own.seq, own.place) = (quotations.turn, quotations.seq, quotations.place))"""
    await db.run(f"DELETE FROM quotations WHERE person = $old AND {is_twice}", old=old, new=new)
    columns = {"deliveries": "space"} | dict.fromkeys(("turns", "approvals", "quotations", "files"), "person")
    for table, column in columns.items():
        await db.run(f"UPDATE {table} SET {column} = $new WHERE {column} = $old", old=old, new=new)
    await api_keys.revoke_all(db, old)  # A key would keep the new user's rights after the link is undone.
    await ledger.transfer(db, old, new)
    await budget_notices.transfer(db, old, new)
    for feature in features:
        await feature.merge_user(db, old, new)


async def _rename(db: Db, session: str, to: str, space: str) -> None:
    """Move a session's ended turns to another, which is made if need be."""
    await db.lock(to)
    query = """INSERT INTO sessions (name, space, history, created_at, updated_at)
               SELECT $to, $space, history, created_at, updated_at FROM sessions WHERE name = $session
               ON CONFLICT (name) DO UPDATE SET history = sessions.history + excluded.history + 1"""
    await db.run(query, session=session, to=to, space=space)
    await _change_turns(db, "session = $to", "session = $session", session=session, to=to)


async def _change_turns(db: Db, change: str, where: str, **values: str) -> None:
    """Changes ended turns. The search index follows later, since a large one is slow to change."""
    where += " AND ended_at IS NOT NULL"
    for session in await db.column(f"SELECT DISTINCT session FROM turns WHERE {where} ORDER BY session", **values):
        await db.lock(session)
    await db.run(f"INSERT INTO mislabelled (turn) SELECT n FROM turns WHERE {where} ON CONFLICT DO NOTHING", **values)
    await db.run(f"UPDATE turns SET {change} WHERE {where}", **values)
