"""Which budgets the settings and a turn's options call for."""

from collections.abc import Callable

from turnkeeper.config import zones
from turnkeeper.config.home import Home
from turnkeeper.config.settings import AgentSettings
from turnkeeper.config.settings.users import UserSettings
from turnkeeper.core.budgets import Budget, Holder, Span
from turnkeeper.core.entries import JobAccount, TurnOptions
from turnkeeper.core.errors import InvalidInputError

_Limits = AgentSettings | UserSettings | JobAccount


class Budgets:
    def __init__(self, home: Home, home_zone: Callable[[], str]) -> None:
        self._home, self._home_zone = home, home_zone

    def of_turn(self, options: TurnOptions) -> tuple[Budget, ...]:
        """A profile can lower the home's budget for its turns. It can raise the budget only for an admin's."""
        agent = self._home.settings.agent
        homes = self.of_home(self._home.settings.agents.get(options.agent or "", agent))
        if not self._home.users.is_admin(options.user):
            homes = tuple(dict.fromkeys((*self.of_home(agent), *homes)))
        return (*homes, *self.of_user(options.user), *(self.of_job(options.job) if options.job else ()))

    def of_home(self, profile: AgentSettings) -> tuple[Budget, ...]:
        return self._set_in(profile, "home", "", "")

    def of_user(self, user: str) -> tuple[Budget, ...]:
        settings = self._home.users.settings(user)
        return self._set_in(settings, "user", user, settings.timezone)

    def of_job(self, job: JobAccount) -> tuple[Budget, ...]:
        return self._set_in(job, "job", job.id, job.zone)

    def _set_in(self, limits: _Limits, holder: Holder, name: str, zone: str) -> tuple[Budget, ...]:
        spans: dict[Span, float | None] = {"day": limits.daily_cost_usd, "month": limits.monthly_cost_usd}
        return tuple(
            Budget(holder, name, span, limit, self._zone(zone)) for span, limit in spans.items() if limit is not None
        )

    def _zone(self, name: str) -> str:
        try:
            return zones.zone(name).key if name else self._home_zone()
        except InvalidInputError:  # A job may have been saved on a machine that knows more zones than this one.
            return self._home_zone()
