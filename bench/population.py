"""The rows of a store that 10,000 users have filled with a million turns over a year.

One member has a tenth of the turns, and the others' shares fall off by Zipf's law, as do the words of the texts.
"""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import json

from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import Accepted, Ended, Rule, TurnOptions
from turnkeeper.core.messages import User
from turnkeeper.core.people import session_key
from turnkeeper.features.board.queries import Card, TaskProgress
from turnkeeper.features.cron.queries import Plan
from turnkeeper.store import api_keys
from turnkeeper.store.search.english import STOP_WORDS
from turnkeeper.store.search.index import body_of

USERS, TURNS, YEAR = 10_000, 1_000_000, 365 * 86_400
COLUMNS = {
    "sessions": "name, space, created_at, updated_at",
    "turns": "n, id, session, history, origin, person, owner, hosted, can_ask, status, reason, seq, "
    "created_at, started_at, ended_at",
    "entries": "turn, seq, once, body",
    "texts": "rowid, body",
    "deliveries": "n, id, target, session, space, kind, turn, status, created_at, queued_at, due_at",
    "jobs": "n, id, space, plan, state, created_at",
    "tasks": "n, id, space, state, card, progress, created_at, updated_at",
    "task_turns": "turn, role, task, outcome",
    "approvals": "n, id, person, rule, created_at",
    "api_keys": "n, id, digest, person, created_at",
}
Rows = dict[str, list[tuple[Any, ...]]]
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtv" for vowel in "aiou"]
WORDS = ["".join(parts) + "k" for parts in itertools.islice(itertools.product(_SYLLABLES, repeat=3), 50_000)]


def user(rank: int) -> str:
    return f"user-{rank}"


def key_of(rank: int) -> str:
    return f"{api_keys.PREFIX}{rank:048}"


def _zipf(chance: random.Random, count: int, draws: int, flattening: int = 1) -> list[int]:
    weights = list(itertools.accumulate(1 / (rank + flattening) for rank in range(count)))
    return chance.choices(range(count), cum_weights=weights, k=draws)


def _json(value: object) -> str:
    return json.encode(value).decode()


class _Turn(NamedTuple):
    person: str
    session: str
    origin: str


def batches() -> Iterator[Rows]:
    """A run of each job and task follows the million turns."""
    chance, began = random.Random(1), time.time() - YEAR
    features = _features(chance, began)
    turns = list(_conversations(chance))
    turns += [_Turn(person, f"cron:{job}", "cron") for _, job, person, *_ in features["jobs"]]
    turns += [_Turn(person, f"board:{task}", "board") for _, task, person, *_ in features["tasks"]]
    times = [began + n * YEAR / len(turns) for n in range(len(turns))]
    sessions: dict[str, tuple[str, str, float, float]] = {}
    for (person, session, _), at in zip(turns, times, strict=True):
        sessions[session] = (session, person, sessions[session][2] if session in sessions else at, at)
    yield {"sessions": list(sessions.values())} | features
    speech, rows = _speech(chance), Rows()
    for n, (turn, at) in enumerate(zip(turns, times, strict=True), 1):
        for table, row in _rows_of(n, turn, at, speech, chance):
            rows.setdefault(table, []).append(row)
        if n % 20_000 == 0 or n == len(turns):
            yield rows
            rows = {}


def _conversations(chance: random.Random) -> Iterator[_Turn]:
    """Half of a user's turns are in one chat, and the others in sessions of ten."""
    counts = Counter[str]()
    for person in map(user, _zipf(chance, USERS, TURNS)):
        if chance.random() < 0.5:
            yield _Turn(person, session_key(person, "chat"), "telegram")
        else:
            counts[person] += 1
            origin = "cron" if chance.random() < 0.1 else "api"
            yield _Turn(person, session_key(person, f"s{counts[person] // 10}"), origin)


def _speech(chance: random.Random) -> list[str]:
    stops, ranks = sorted(STOP_WORDS), _zipf(chance, len(WORDS), 5 * TURNS, 8)
    return [WORDS[rank] if chance.random() < 0.55 else chance.choice(stops) for rank in ranks]


def _rows_of(
    n: int, turn: _Turn, at: float, speech: list[str], chance: random.Random
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    def text(mean: int) -> str:
        start = chance.randrange(len(speech) - 5000)
        return " ".join(speech[start : start + 3 + int(chance.expovariate(1 / mean))]) + "."

    (person, session, origin), message, answer = turn, text(15), text(55)
    reason = Reason.PROVIDER_AUTH if chance.random() < 0.02 else Reason.ANSWERED
    status, targets = reason.status.value, ("webhook:out",) * (origin == "telegram")
    accepted = Accepted(at, User(message), options=TurnOptions(user=person), deliver=targets)
    yield "turns", (n, f"t_{n}", session, 0, origin, person, "", True, False, status, reason.value, 1, at, at, at + 5)
    yield "entries", (n, 0, None, _json(accepted))
    yield "entries", (n, 1, "ending", _json(Ended(at + 5, reason, Answer(answer, "final"))))
    facets = turn._asdict() | {"status": status, "reason": reason.value}
    yield "texts", (n, body_of(facets, [message, answer], has_searched=False))
    for target in targets:
        fate = "dead" if chance.random() < 0.001 else "sent"
        yield "deliveries", (n, f"d_{n}", target, session, person, "ending", n, fate, at, at, at)
    if origin == "board":
        yield "task_turns", (n, "run", session.removeprefix("board:"), "completed")


def _features(chance: random.Random, at: float) -> Rows:
    """A key for each user, and on average two jobs, five tasks and three approvals."""

    def owners(each: int) -> Iterator[tuple[int, str]]:
        return enumerate(map(user, _zipf(chance, USERS, each * USERS)), 1)

    def plan(person: str) -> str:
        return _json(Plan("Report", "Report.", "@yearly", "UTC", options=TurnOptions(user=person)))

    def card(person: str) -> str:
        return _json(Card("Tidy up", options=TurnOptions(user=person)))

    return {
        "jobs": [(n, f"j_{n}", who, plan(who), "paused", at) for n, who in owners(2)],
        "tasks": [(n, f"k_{n}", who, "done", card(who), _json(TaskProgress()), at, at) for n, who in owners(5)],
        "approvals": [(n, f"a_{n}", who, _json(Rule("host", f"{n}.example.org")), at) for n, who in owners(3)],
        "api_keys": [(n + 1, f"key_{n}", api_keys.digest_of(key_of(n)), user(n), at) for n in range(USERS)],
    }
