"""What this adds to a gateway."""

from turnkeeper.features.cron.routes import JobRoutes
from turnkeeper.features.cron.scheduler import Scheduler
from turnkeeper.gateway.gateway import Gateway


def install(gateway: Gateway) -> None:
    gateway.api.add(JobRoutes(gateway))
    gateway.leader_tasks["cron"] = Scheduler(gateway).run
