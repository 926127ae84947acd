"""Routes for the console's overview and timeline. Totals come from hourly rollups, so a large store is no slower."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.turns import instant
from turnkeeper.gateway.http.inputs import Input, Page
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.service.service import Service
from turnkeeper.store.protocol import Node
from turnkeeper.store.rollups import BUCKETS, Rollup
from turnkeeper.views import timeline

_MOST_PERIODS = 30


class Window(Input, frozen=True):
    hours: Annotated[int, Meta(ge=1, le=24 * 366)] = 24


class Period(Struct, frozen=True):
    start: str
    endings: dict[Status, int]


class ReasonCount(Struct, frozen=True):
    reason: Reason
    status: Status
    turns: int


class Overview(Struct, frozen=True):
    hours_a_period: int
    periods: list[Period]
    reasons: list[ReasonCount]
    median_seconds: float | None  # from acceptance to ending; both quantiles are estimated from a histogram
    p95_seconds: float | None
    cost_usd: float  # where the price is known
    tokens: int
    open_turns: dict[str, int]
    unsent_deliveries: dict[str, int]
    nodes: list[Node]  # empty without a cluster


class OverviewRoutes(Routes):
    @route("GET", "/v1/overview")
    async def overview(self, service: Service, query: Window) -> Overview:
        """Endings over time, latency, spending and queues."""
        width = next(width for width in (1, 2, 6, 12, 24, 168, 336) if query.hours / width <= _MOST_PERIODS)
        last = int(service.engine.clock.now() // 3600) // width * width
        starts = range(last - (max(query.hours // width, 1) - 1) * width, last + 1, width)
        counted = await service.rollups(starts[0], width)
        endings, reasons = {start: Counter[Status]() for start in starts}, Counter[Reason]()
        for rollup in counted:
            endings[min(rollup.period, last)][rollup.reason.status] += rollup.turns
            reasons[rollup.reason] += rollup.turns
        return Overview(
            hours_a_period=width,
            periods=[Period(instant(start * 3600), dict(counts)) for start, counts in endings.items()],
            reasons=[ReasonCount(reason, reason.status, turns) for reason, turns in reasons.most_common()],
            median_seconds=_quantile(counted, 0.5),
            p95_seconds=_quantile(counted, 0.95),
            cost_usd=sum(rollup.spent for rollup in counted),
            tokens=sum(rollup.input_tokens + rollup.output_tokens for rollup in counted),
            open_turns=await service.open_turns(),
            unsent_deliveries=await service.unsent(),
            nodes=await service.nodes(),
        )

    @route("GET", "/v1/turns/{turn}/timeline")
    async def get_timeline(self, service: Service, turn: str) -> Page[timeline.Span]:
        """A turn's model calls, tools, gates, crashes and resumes, oldest first."""
        return Page(timeline.spans((await service.record(turn)).entries), None)


def _quantile(counted: Sequence[Rollup], share: float) -> float | None:
    """Estimate a quantile of the turns' durations, as the mean of the bucket that it falls into."""
    rank = share * sum(rollup.turns for rollup in counted)
    for bucket in range(len(BUCKETS)):
        turns = sum(rollup.turns for rollup in counted if rollup.bucket == bucket)
        if turns and (rank := rank - turns) <= 0:
            return sum(rollup.seconds for rollup in counted if rollup.bucket == bucket) / turns
    return None
