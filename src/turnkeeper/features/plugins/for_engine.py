"""A home without hooks or plugins does not pay for importing any of this."""

from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    if engine.home.settings.plugins.enabled or (engine.home.path / "hooks").is_dir():
        from turnkeeper.features.plugins.loading import attach

        attach(engine)
