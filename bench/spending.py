"""Times budget checks and the usage report on a month's ledger of a million replies: `python bench/spending.py`."""

import asyncio
import contextlib
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.core.budgets import Budget
from turnkeeper.features.usage.report import report
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import ledger
from turnkeeper.store.sqlite import file as sqlite_file
from turnkeeper.testing import VirtualClock

NOW = 1_769_903_999  # the last second of January 2026
# Every reply has a row of its own, which is the worst case. The owner's job has one in each quarter of an hour.
FILL = f"""
    BEGIN;
    WITH RECURSIVE c (k) AS (SELECT 0 UNION ALL SELECT k + 1 FROM c WHERE k < 999999)
    INSERT INTO spending SELECT iif(k % 336, 'u' || (k % 10000), 'owner'), 1, {NOW // 900} - k / 337,
        iif(k % 336, '', 'j'), 'm' || (k % 3), 0, 1, 0, 1000, 100, 500, 0, 0.001
        FROM c WHERE TRUE ORDER BY 1, 3 ON CONFLICT DO NOTHING;
    INSERT INTO spending (person, length, quarter, job, model, stripe, calls, spent)
        SELECT '', 1, quarter, '', model, 0, count(*), sum(spent) FROM spending GROUP BY quarter, model;
    INSERT INTO spending (person, length, quarter, job, model, stripe, spent)
        SELECT person, 96, quarter / 96 * 96, '', '', 0, sum(spent) FROM spending GROUP BY 1, 3;
    COMMIT"""


async def show(what: str, work: Callable[[], Awaitable[object]], rounds: int) -> None:
    seconds = []
    for _ in range(rounds):
        began = time.process_time()
        await work()
        seconds.append(time.process_time() - began)
    print(f"{statistics.median(seconds) * 1000:8.2f} ms of CPU: {what}")


async def main(home: Path) -> None:
    (home / "config.toml").write_text('[cron]\ntimezone = "UTC"\n[users."*"]\nmonthly_cost_usd = 5\n')
    with contextlib.closing(sqlite_file.connect(home / "state.db")) as db:
        db.execute(FILL).fetchall()
    async with new_engine(load_home(home), clock=VirtualClock(NOW)) as engine:
        for holder, name in (("home", ""), ("user", "u7"), ("user", "owner"), ("job", "j")):
            budgets = (Budget(holder, name, "month", 1, "Etc/GMT+1"),)
            await show(f"a check for {holder} {name}", lambda b=budgets: engine.store.read(ledger.balances, b, NOW), 99)
        admin = Service(engine, Principal("api"))
        await show("a member's report", lambda: report(admin.acting_for("u7"), (), None, None), 9)
        await show("the whole home's report", lambda: report(admin, (), None, None), 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
