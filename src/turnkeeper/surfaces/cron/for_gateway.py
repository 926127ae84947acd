"""What this adds to a gateway."""

from turnkeeper.surfaces.cron.routes import JobRoutes
from turnkeeper.surfaces.cron.scheduler import Scheduler
from turnkeeper.surfaces.gateway import Gateway


def install(gateway: Gateway) -> None:
    gateway.api.add(JobRoutes(gateway))
    gateway.duties["cron"] = Scheduler(gateway).run
