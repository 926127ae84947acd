"""Adds `turnkeeper backup` and `turnkeeper store`."""

from turnkeeper.app.feature import Command, Feature


class BackupFeature(Feature):
    commands = (
        Command("backup", f"{__package__}.command", "Write the home to an archive, while turns go on."),
        Command("store", f"{__package__}.store_command", "Copy the store into PostgreSQL."),
    )


FEATURE = BackupFeature()
