"""Who is asking, and so what they may reach and choose."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.config.users import Users
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import NotAllowedError
from turnkeeper.core.people import GROUP, OWNER
from turnkeeper.tools.protocol import Context


class Principal(Struct, frozen=True):
    """With only an origin, this is the owner."""

    origin: str  # of the turns that it submits: "cli", "api", "cron", a channel's name
    user: str = OWNER
    group: str = ""  # the group chat that it speaks in, as CHANNEL:CHAT
    is_admin: bool = True  # it may choose any profile, model, workspace and target, and lift a sandbox
    is_scoped: bool = False  # it reaches only its own space
    account: str = ""  # in a chat: the platform's id for it
    session: str | None = None  # the key of the session that it speaks in
    given: TurnOptions = TurnOptions()  # what it may use without being an admin
    targets: tuple[str, ...] = ()  # the same, besides the chats of its space

    @classmethod
    def of_user(cls, origin: str, user: str, users: Users) -> Self:
        is_admin, settings = users.is_admin(user), users.settings(user)
        given = TurnOptions(agent=settings.agent)
        return cls(origin, user, is_admin=is_admin, is_scoped=not is_admin, given=given, targets=settings.accounts)

    @classmethod
    def of_call(cls, call: Context) -> Self:
        """Whoever a tool call is made for. Even the owner's agent is shown nothing of other people's."""
        options, is_admin = call.options, not call.space.is_confined
        own = cls(call.origin, options.user, options.group, is_admin, is_scoped=True, account=call.sender.user)
        return replace(own, session=call.session, given=options, targets=call.deliver)

    def acting_for(self, user: str, users: Users) -> Self:
        """An admin who acts for a user keeps an admin's choices, and reaches only that user's things."""
        user = users.known_as(user)
        if not self.is_admin and user != self.user:
            raise NotAllowedError("Only an admin can act for another user. Leave the user out.")
        return replace(self.of_user(self.origin, user, users), is_admin=self.is_admin, is_scoped=True)

    @property
    def space(self) -> str:
        return GROUP + self.group if self.group else self.user

    @property
    def scope(self) -> str | None:
        """The space that its lists are limited to, if any."""
        return self.space if self.is_scoped else None

    @property
    def sender(self) -> str | None:
        """Its chat account, as CHANNEL:ID."""
        return f"{self.origin}:{self.account}" if self.account else None
