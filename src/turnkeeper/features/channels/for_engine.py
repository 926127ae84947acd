"""Any process can name a channel's chats as targets."""

from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.features.channels.chats import Addresses, parse
from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    for name, settings in engine.home.settings.channels.configured().items():
        try:
            home = str(parse(name, str(settings.home))) if settings.home else ""
        except InvalidInputError as error:
            raise ConfigError(f"config.toml: [channels.{name}] home: {error}".replace(f"in {name}:", "in ")) from None
        engine.targets.kinds[name] = Addresses(name, home)
