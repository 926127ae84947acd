"""What this adds to every engine."""

from turnkeeper.features.cron.tool import cronjob
from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    engine.builder.tools["cronjob"] = cronjob(engine)
