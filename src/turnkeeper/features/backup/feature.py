"""Adds `turnkeeper backup` and `turnkeeper store`."""

from turnkeeper.app.feature import Command, Feature
from turnkeeper.config.home import Home


class BackupFeature(Feature):
    commands = (
        Command("backup", f"{__package__}.command", "Write the home to an archive, while turns go on."),
        Command("store", f"{__package__}.store_command", "Copy the store into PostgreSQL."),
    )

    def check(self, home: Home) -> None:
        if url := home.settings.store.blobs_url:
            from turnkeeper.store.blobs.bucket_address import address_of

            address_of(url, home.environment)


FEATURE = BackupFeature()
