"""Gives a command the variables that a skill declares, if the command names the variable or the skill's folder."""

import contextlib
import functools
import logging
import os
import re
from typing import Literal

from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, VARIABLE, read_bindings, read_text
from turnkeeper.config.presets import PRESETS
from turnkeeper.config.secrets import configured_secrets, holds_a_secret
from turnkeeper.config.users import Space
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.skills.skill import Skill, Variable
from turnkeeper.features.skills.skills import Skills
from turnkeeper.runtime.engine import Engine
from turnkeeper.sandbox.policy import FilePolicy

log = logging.getLogger(__name__)

State = Literal["set", "missing", "reserved", "withheld", "linked"]  # a member's or a group's are withheld
# Turnkeeper, or a library that it uses for models, stores and traces, may read these without any setting.
_READ_BY_US = re.compile(
    r"TURNKEEPER_\w+|OTEL_\w*HEADERS|PG(PASSWORD|PASSFILE)|AWS_\w*(KEY|TOKEN|CREDENTIALS)\w*|GOOGLE_APPLICATION_CREDENTIALS"
    r"|(TELEGRAM|DISCORD|SLACK)_(BOT|APP)_TOKEN|MATRIX_ACCESS_TOKEN|(?i:(https?|all)_proxy)"
)


class Variables:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._home = engine, engine.home

    def state(self, variable: Variable, skill: Skill, skills: Skills) -> State:
        if skills.space.is_confined:
            return "withheld"
        if self._home.tool_environment.get(variable.name):
            return "set"
        if self._is_available(variable):
            return "linked" if skills.is_linked(skill) else "set"
        return "reserved" if self._is_ours(variable.name) else "missing"

    def advice(self, state: State) -> str:
        """Why a command does not get a variable, and what a person can do about that."""
        return {
            "set": "",
            "missing": f"not set. Add it to {self._home.path / ENV_FILE} and restart Turnkeeper",
            "reserved": "kept from skills, as Turnkeeper may use it. To share it, list it in [tools] grant_env",
            "withheld": "not available, since members and groups get none of the owner's variables",
            "linked": "not given to a skill that is a link to another folder. Install a copy of the skill",
        }[state]

    def for_command(self, command: str, folder: str, policy: FilePolicy) -> dict[str, str]:
        """Most commands name no such variable and no skill, and cost no look at the skills."""
        if policy.is_confined or not self._available:
            return {}
        text = re.sub(r"""["'\\]""", "", f"{command} {folder}")
        named = self._available.keys() & re.findall(VARIABLE, command)
        elsewhere = (file.parent.name for file, _ in self._engine.builder.skills.values())
        if not (named or "skills/" in text or any(name in text for name in elsewhere)):
            return {}
        granted: dict[str, str] = {}
        for skill in (skills := Skills(self._engine, Space(policy.own.name))).usable:
            has_all = bool(skill.variables) and _is_named_in(text, skill)
            wanted = [one for one in skill.variables if (has_all or one.name in named) and self._is_available(one)]
            if wanted and not skills.is_linked(skill) and not _is_open_to_the_agent(skill, policy):
                granted |= {one.name: self._masked(one) for one in wanted}
        return granted

    def _is_available(self, variable: Variable) -> bool:
        is_withheld = variable.is_only_from_the_file and variable.name not in self._in_the_file
        return variable.name in self._available and not is_withheld

    @functools.cached_property
    def _in_the_file(self) -> set[str | None]:
        with contextlib.suppress(ConfigError):
            return {binding.key for binding in read_bindings(self._home.path / ENV_FILE)}
        return set()

    def _masked(self, variable: Variable) -> str:
        """The scanner knows the secrets of `.env`, but not those of the process's environment."""
        value = self._available[variable.name]
        if variable.is_secret or holds_a_secret(variable.name, value):
            self._engine.vault.scanner.add(value)
        return value

    @functools.cached_property
    def _available(self) -> dict[str, str]:
        """The variables that a skill can bring to a command."""
        others = self._home.environment.keys() - self._home.tool_environment.keys()
        return {name: value for name in others if (value := self._home.environment[name]) and not self._is_ours(name)}

    def _is_ours(self, name: str) -> bool:
        value = self._home.environment.get(name, "")
        if _READ_BY_US.fullmatch(name) or any(name == preset.key_variable for preset in PRESETS.values()):
            return True
        if name in self._read_by_the_settings and holds_a_secret(name, value):
            return True
        return bool(value) and (value == self._home.settings.store.url or any(one in value for one in self._secrets))

    @functools.cached_property
    def _read_by_the_settings(self) -> set[str]:
        with contextlib.suppress(ConfigError):  # It was readable at the start, and `_secrets` are from then.
            settings = re.sub(r"(?m)^\s*#.*", "", read_text(self._home.path / CONFIG_FILE))
            return set(re.findall(rf"\$\{{({VARIABLE})\}}", settings))
        return set()

    @functools.cached_property
    def _secrets(self) -> frozenset[str]:
        """Turnkeeper's own secrets, which are refused under any name."""
        ours = {name: value for name, value in self._home.environment.items() if _READ_BY_US.fullmatch(name)}
        return configured_secrets(self._home.settings, ours, self._home.environment)


def _is_named_in(text: str, skill: Skill) -> bool:
    """The end of the path is enough, since a command may spell the start with ~ or $HOME."""
    ending = re.sub(r"""["'\\]""", "", "/".join(skill.file.parts[-3:-1]))
    return ending in text and bool(re.search(rf"(?<![\w.-]){re.escape(ending)}(?![\w.-])", text))


def _is_open_to_the_agent(skill: Skill, policy: FilePolicy) -> bool:
    """The agent could add any variable to a skill that is in its workspace, such as a plugin's, without being asked."""
    if is_open := policy.is_in_a_writable_folder(os.path.realpath(skill.file)):
        log.warning("The skill %s gets no variables, because commands can change it. Install a copy of it.", skill.name)
    return is_open
