"""Prometheus metrics. Totals are read from the store, so they survive a restart and are the same on every node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from turnkeeper.core.endings import Reason
from turnkeeper.core.people import OWNER
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.store.rollups import BUCKETS, Rollup

_ALL_TIME = 10**9  # hours
_BACKLOG = "Turns that have ended, and of which a hook has yet to be told."


class _Collected(list[Metric]):
    def collect(self) -> list[Metric]:
        return self


async def exposition(gateway: Gateway) -> bytes:
    service, engine = gateway.service_of(OWNER), gateway.engine
    healthy = {name: int(check.status == "ok") for name, check in gateway.health().items()}
    metrics = [
        *_of_endings(await service.rollups(0, _ALL_TIME)),
        _gauge("turnkeeper_open_turns", "Turns that have not ended.", "status", await service.open_turns()),
        _gauge("turnkeeper_unsent_deliveries", "Deliveries that are not confirmed.", "status", await service.unsent()),
        _gauge("turnkeeper_hook_backlog", _BACKLOG, "hook", await engine.observers.backlogs()),
        _gauge("turnkeeper_check_ok", "1 for each check of /health that this node passes.", "check", healthy),
        GaugeMetricFamily("turnkeeper_node_turns", "Turns that this node runs.", len(engine.pool.running)),
        GaugeMetricFamily("turnkeeper_node_streams", "Open streams and long polls.", gateway.api.streams),
        *ProcessCollector(registry=None).collect(),
    ]
    return generate_latest(_Collected(metrics))


def _gauge(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _of_endings(counted: Sequence[Rollup]) -> Iterator[Metric]:
    by_reason, by_bucket = Counter[Reason](), Counter[int]()
    for rollup in counted:
        by_reason[rollup.reason] += rollup.turns
        by_bucket[rollup.bucket] += rollup.turns
    turns = CounterMetricFamily("turnkeeper_turns", "Turns that have ended.", labels=["status", "reason"])
    for reason in Reason:  # A series that begins at 0 lets an alert see the first failure.
        turns.add_metric([reason.status.value, reason.value], by_reason[reason])
    yield turns
    below = accumulate(by_bucket[place] for place in range(len(BUCKETS)))
    buckets = list(zip(map(floatToGoString, BUCKETS), below, strict=True))
    seconds = sum(rollup.seconds for rollup in counted)
    yield HistogramMetricFamily("turnkeeper_turn_seconds", "From acceptance to ending.", buckets, seconds)
    for name, meaning, field in (
        ("turnkeeper_model_calls", "Requests to models, retries too.", "model_calls"),
        ("turnkeeper_input_tokens", "Tokens read by models.", "input_tokens"),
        ("turnkeeper_output_tokens", "Tokens written by models.", "output_tokens"),
        ("turnkeeper_cost_usd", "Dollars spent, where the price is known.", "spent"),
    ):
        yield CounterMetricFamily(name, meaning, sum(getattr(rollup, field) for rollup in counted))
