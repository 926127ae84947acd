"""The `[skills]` table."""

from turnkeeper.config.settings.kinds import Section, Table


class SkillSettings(Table, frozen=True):
    disabled: tuple[str, ...] = ()
    """The names of skills that are not listed, loaded or called, and whose commands get no variables."""


SKILLS = Section("skills", SkillSettings, "[Skills](skills.md).")
