"""Jobs on a schedule."""

from turnkeeper.config import zones
from turnkeeper.config.home import Home
from turnkeeper.config.settings.kinds import Positive, Section, Table
from turnkeeper.core.errors import ConfigError, InvalidInputError


class CronSettings(Table, frozen=True):
    timezone: str = ""
    """The IANA zone of a new job that names none, and of the time that the model is told. Default: this machine's."""
    failure_limit: Positive = 5
    """Failed runs in a row after which a job pauses."""


CRON = Section("cron", CronSettings, "[Jobs on a schedule](cron.md).")


def home_zone(home: Home) -> str:
    """The name of the home's time zone. Raises ConfigError."""
    name = CRON.of(home.settings).timezone
    try:
        return zones.zone(name).key if name else zones.local_zone(home.environment)
    except InvalidInputError as error:
        raise ConfigError(f"config.toml: [cron] timezone: {error}") from None
