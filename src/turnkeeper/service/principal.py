"""Who is asking, and so which turns they may reach."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.store.filters import TurnFilter
from turnkeeper.tools.protocol import Context


class Principal(Struct, frozen=True):
    """Without a `session` this is the operator, who reaches everything."""

    origin: str  # of the turns that it submits: "cli", "api", "cron", a channel's name
    user: str = ""  # as that origin names them
    session: str | None = None  # the session that it is confined to
    is_private: bool = False  # whether nobody else reads what it is shown, so that it may see its turns elsewhere

    @classmethod
    def of_call(cls, call: Context) -> Self:
        """Whoever a tool call is made for."""
        if not call.options.confined:
            return cls(call.origin)
        return cls(
            call.origin, call.sender.user, call.session, bool(call.sender.user) and call.sender.chat_type == "dm"
        )

    @property
    def name(self) -> str | None:
        """As the store names a turn's sender and an approval's owner. None for the operator."""
        return None if self.session is None else f"{self.origin}:{self.user}"

    def narrowed(self, wanted: TurnFilter) -> TurnFilter | None:
        """The part of a filter that is within reach, if any part is."""
        if self.session in (None, wanted.session):
            return wanted
        if self.is_private:
            return replace(wanted, sender=self.name) if wanted.sender in (None, self.name) else None
        return replace(wanted, session=self.session) if wanted.session is None else None
