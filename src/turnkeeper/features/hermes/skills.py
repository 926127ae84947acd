"""Hermes' skills, each with a note of what it names that is missing here."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from turnkeeper.config.files import read_text
from turnkeeper.features.hermes.files import copy, texts_in
from turnkeeper.features.hermes.move import Loss, Move, as_list, listing
from turnkeeper.features.hermes.secret_files import left_out
from turnkeeper.features.skills.dialects import HERMES_ENV_FILE, OWN_FOLDER, SKILLS_FOLDER
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import described, skill_files
from turnkeeper.tools.protocol import Tool

_HERMES_TOOL = re.compile(
    r"(?<![\w.])(?<!def )"
    r"(browser_(?:navigate|snapshot|click|type|scroll|back|press|vision|console|get_images|cdp|dialog)|web_search"
    r"|execute_code|(?:vision|video)_analyze|(?:image|video)_generate|text_to_speech|computer_use|send_message|x_search"
    r"|skills_list|(?:read|close)_terminal|ha_(?:call_service|get_state|list_\w+)|yb_\w+|feishu_(?:doc|drive)_\w+"
    r"|kanban_(?:show|link|unblock|heartbeat|attach\w*))\b"
)
_CALL = re.compile(r"(?<![\w.])([a-z_]+)\((?=([^)]{0,2000}))")
_QUOTED = re.compile(r'(?s)""".*?(?:"""|$)|"(?:\\.|[^"\\])*(?:"|$)|\'[^\'\n]*\'')
_ARGUMENT = re.compile(r"(?:^|,)\s*(\w+)\s*=(?!=)")
_HERMES_VARIABLE = re.compile(r"\$\{?(HERMES_\w+)")
_PLACEHOLDER = re.compile(f"{OWN_FOLDER}|{SKILLS_FOLDER}")  # these are filled in when a skill is loaded
_HERMES_COMMAND = re.compile(
    r"(?m)(?:^\s*|`)hermes (?:chat|config|setup|tools|skills|cron|gateway|mcp|kanban|plugins|pets|teams\S*)\b"
)
_ABOUT_HERMES = "hermes-agent"  # Hermes' manual, which names every variable without using any


def move_skills(move: Move, tools: Mapping[str, Tool]) -> None:
    disabled = _disabled(move)
    for file in map(Path, skill_files(str(move.source / "skills"))):
        with move.attempt("skill", file.parent.name):
            skill = described(read_text(file), file)
            if {skill.name, file.parent.name} & disabled:
                move.set("skill", ("skills", "disabled"), [skill.name], extend=True)
                copy(move, "skill", file.parent, "It is disabled, as in Hermes.")
            elif not skill.runs_here:
                why = f"It is only for {listing(skill.platforms)}."
                copy(move, "skill", file.parent, why, works=False)
            else:
                move.imported_skills.add(skill.name)
                secrets = left_out(move.source, "skill", file.parent)
                texts = {
                    path: text for path, text in texts_in(file.parent) if not any(map(path.is_relative_to, secrets))
                }
                _note_variables(move, skill, texts)
                obstacles = " ".join(_obstacles(move, skill, texts, tools))
                copy(move, "skill", file.parent, obstacles and Loss(obstacles), without=secrets)


def _disabled(move: Move) -> set[str]:
    """A skill that is off on one platform is off everywhere, since there is no list for a channel."""
    names: list[object] = []
    with move.attempt("skill", "skills.disabled", "WARNING: no skill was disabled."):
        table = move.config.get("skills") or {}
        names += as_list(table.get("disabled"))
        for platform, listed in (table.get("platform_disabled") or {}).items():
            if listed and (platform in ("cli", "cron") or move.written("channels", platform) is not None):
                names += as_list(listed)
                why = f"No list is for one platform, so skills.disabled has {listing(as_list(listed))}."
                move.report("skill", f"skills.platform_disabled.{platform}", "not moved", why)
        for folder in as_list(table.get("external_dirs")):
            move.report("skill", str(folder), "not moved", "Add each of its skills with `turnkeeper skills install`.")
    return {str(name).strip() for name in names}


def _note_variables(move: Move, skill: Skill, texts: Mapping[Path, str]) -> None:
    declared = {variable.name for variable in skill.variables}
    for name in declared:
        move.uses.setdefault(name, f"The commands of the skill {skill.name} get it.")
    if skill.name != _ABOUT_HERMES:
        for name in move.variables_in(*texts.values()) - declared:
            move.mentions.setdefault(name, []).append(f"the skill {skill.name}")


def _obstacles(move: Move, skill: Skill, texts: Mapping[Path, str], tools: Mapping[str, Tool]) -> Iterator[str]:
    prose = "\n".join(text for file, text in texts.items() if file.suffix == ".md")
    if lacking := sorted(set(_HERMES_TOOL.findall(prose)) - tools.keys()):
        yield f"It names tools that are not here: {listing(lacking)}."
    if lacking := sorted(set(_unknown_arguments(prose, tools))):
        yield f"It names arguments that are not here: {listing(lacking)}."
    code = "\n".join(text for file, text in texts.items() if file.suffix != ".md")
    if skill.variables:  # Its commands get them, and so need not read that file.
        prose, code = (re.sub(HERMES_ENV_FILE, "", text) for text in (prose, code))
    if re.search(r"""\bHERMES_HOME\b|[/"']\.hermes\b""", code):  # No placeholder is filled in a script.
        yield "Its scripts name HERMES_HOME or ~/.hermes, which commands cannot reach here."
    if lacking := sorted(set(_HERMES_VARIABLE.findall(_PLACEHOLDER.sub("", prose)))):
        yield f"It names variables that are not set here: {listing(lacking)}."
    if _HERMES_COMMAND.search(prose):
        yield "It runs the `hermes` command."
    if lacking := [one.name for one in skill.variables if not (one.is_optional or move.variables.get(one.name))]:
        yield f"It needs {listing(lacking)} in .env."


def _unknown_arguments(prose: str, tools: Mapping[str, Tool]) -> Iterator[str]:
    for name, arguments in _CALL.findall(prose):
        if name in tools:
            known = tools[name].parameters.get("properties", {})
            yield from (f"{name}({one})" for one in _ARGUMENT.findall(_QUOTED.sub("", arguments)) if one not in known)
