"""The people who use a home."""

from typing import Literal

from turnkeeper.config.settings.kinds import Dollars, Table


class UserSettings(Table, frozen=True):
    role: Literal["member", "admin"] | None = None
    """An admin has the owner's rights. Default: `member`."""
    accounts: tuple[str, ...] = ()
    """The user's chat accounts, such as `"telegram:42"`. They are served, as if they were in `allowed_users`."""
    timezone: str = ""
    """The IANA time zone of the user's messages, new jobs and budgets. Default: the home's."""
    agent: str | None = None
    """The user's profile, which a member cannot change. Default: the channel's, or else `[agent]`."""
    daily_cost_usd: Dollars | None = None
    """The user's [budget](budgets.md): the most that their turns may spend in a day. Default: none."""
    monthly_cost_usd: Dollars | None = None
    """The same, for a calendar month. Default: none."""
