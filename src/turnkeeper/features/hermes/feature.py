"""Adds `turnkeeper import`."""

from turnkeeper.app.feature import Command, Feature


class HermesFeature(Feature):
    commands = (Command("import", f"{__package__}.command", "Bring over what you have in Hermes Agent."),)


FEATURE = HermesFeature()
