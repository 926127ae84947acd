"""Adds the `cronjob` tool, `turnkeeper cron`, `/v1/jobs` and the scheduler."""

import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature
from turnkeeper.config.home import Home
from turnkeeper.features.cron.settings import CRON, home_zone
from turnkeeper.features.cron.tool import cronjob
from turnkeeper.runtime.engine import Engine
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.tools.protocol import Tool

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway
    from turnkeeper.gateway.supervisor import Work


class CronFeature(Feature):
    settings = (CRON,)
    commands = (Command("cron", f"{__package__}.command", "Add, list, run and pause jobs on a schedule."),)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return [cronjob(engine)]

    def install(self, engine: Engine) -> None:
        engine.zone_name = functools.cache(lambda: home_zone(engine.home))

    def rows(self) -> FeatureRows:
        from turnkeeper.features.cron.rows import JobRows

        return JobRows()

    def check(self, home: Home) -> None:
        home_zone(home)

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.cron.routes import JobRoutes

        return [JobRoutes(gateway)]

    def leader_tasks(self, gateway: "Gateway") -> Mapping[str, "Work"]:
        from turnkeeper.features.cron.scheduler import Scheduler

        return {"cron": Scheduler(gateway).run}


FEATURE = CronFeature()
