"""Jobs on a schedule."""

from turnkeeper.config import zones
from turnkeeper.config.home import Home
from turnkeeper.config.settings.kinds import Positive, Section, Table
from turnkeeper.core.errors import ConfigError, InvalidInputError


class CronSettings(Table, frozen=True):
    timezone: str = ""
    """The IANA time zone for new jobs that name none, and for the time shown to the model. Default: this machine's."""
    failure_limit: Positive = 5
    """A job is paused after this many failed runs in a row."""


CRON = Section("cron", CronSettings, "[Jobs on a schedule](cron.md).")


def home_zone(home: Home) -> str:
    """The name of the home's time zone. Raises ConfigError."""
    name = CRON.of(home.settings).timezone
    try:
        return zones.zone(name).key if name else zones.local_zone(home.environment)
    except InvalidInputError as error:
        raise ConfigError(f"config.toml: [cron] timezone: {error}") from None
