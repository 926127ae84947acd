"""Jobs on a schedule."""

from turnkeeper.config.settings.kinds import Positive, Table


class CronSettings(Table, frozen=True):
    timezone: str = ""
    """The IANA zone of a new job that names none, and of the time that the model is told. Default: this machine's."""
    failure_limit: Positive = 5
    """Failed runs in a row after which a job pauses."""
