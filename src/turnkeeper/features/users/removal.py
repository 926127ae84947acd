"""Taking a deleted user out of `config.toml`, so that their accounts are no longer served."""

from pathlib import Path

from turnkeeper.app.wiring import load_home
from turnkeeper.config.editing import editing_settings
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.features.channels.settings import CHANNELS


def remove_from_settings(folder: Path, user: str) -> bool:
    """Returns whether the settings named the user. They are read anew, since they may have changed."""
    allowed = allowed_accounts(home := load_home(folder))
    theirs = {account for account, its in allowed.items() if its == user}
    if not theirs and user not in home.users.named:
        return False
    with editing_settings(home.path, without={"users": {user: {}}}) as document:
        document.get("users", {}).pop(user, None)  # It may be an inline table, or dotted keys.
        for name, settings in CHANNELS.of(home.settings).configured().items():
            listed = document.get("channels", {}).get(name, {}).get("allowed_users", [])
            gone = [one for one in settings.allowed_users if f"{name}:{str(one).strip()}" in theirs]
            for place in reversed(range(len(listed))):
                # An id that comes from a variable is known by its place.
                is_variable = "${" in str(listed[place]) and len(listed) == len(settings.allowed_users)
                if (settings.allowed_users[place] if is_variable else listed[place]) in gone:
                    del listed[place]
        match [account for account in allowed if account not in theirs]:
            case [last] if allowed[last] == last:  # As the only account, this member would become the owner.
                document.setdefault("users", {}).setdefault(last, {"role": "member"})
    return True
