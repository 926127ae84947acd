"""`skill_view` and `skill_manage`."""

import itertools
import re
import shutil
from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnkeeper.extensions.knowledge.shelf import check_within
from turnkeeper.extensions.knowledge.skills import FILE, Skills, described
from turnkeeper.host.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

_NAME = r"[A-Za-z0-9][\w.-]{0,63}"
_MOST_FILES_LISTED = 50


class View(Struct, frozen=True):
    name: str = ""
    file_path: Annotated[str, Meta(description="A file beside it")] = ""


class Manage(Struct, frozen=True):
    action: Literal["create", "edit", "delete"]
    name: str
    content: Annotated[
        str, Meta(description="All of SKILL.md: front matter with name and description, then Markdown")
    ] = ""


def skill_tools(skills: Skills) -> list[Tool]:
    def view(call: View, context: Context) -> Prepared:
        return Prepared(lambda: in_thread(lambda: Output(_view(skills, call))))

    def manage(call: Manage, context: Context) -> Prepared:
        risk = "it deletes a skill" if call.action == "delete" else None
        return Prepared(lambda: in_thread(lambda: Output(_manage(skills, call))), risk)

    return [
        define("skill_view", "Load a skill. Without a name, list them.", View, view, repeatable=True),
        define("skill_manage", "Save a way of working as a skill, for later sessions.", Manage, manage),
    ]


def _view(skills: Skills, call: View) -> str:
    if not call.name:
        return "\n".join(f"- {skill.name}: {skill.description}" for skill in skills.all().values()) or "There are none."
    skill = skills.find(call.name)
    folder = skill.file.parent
    if call.file_path:
        check_within(folder, folder / call.file_path)
        if not (folder / call.file_path).is_file():
            raise ToolError(f"The skill {skill.name} has no file {call.file_path}.")
        return skills.read(skill, folder / call.file_path)
    others = (path.relative_to(folder) for path in folder.rglob("[!.]*") if path.is_file() and path != skill.file)
    listed = ", ".join(sorted(map(str, itertools.islice(others, _MOST_FILES_LISTED))))
    return skills.read(skill, skill.file) + (f"\n\n[Its other files, in {folder}: {listed}]" if listed else "")


def _manage(skills: Skills, call: Manage) -> str:
    with skills.shelf.changing(skills.folder):
        if call.action == "create":
            if not re.fullmatch(f"(?:{_NAME}/)?{_NAME}", call.name, re.ASCII):
                raise ToolError("A name is [CATEGORY/]NAME, of letters, digits, dots, dashes and underscores.")
            file = skills.folder / call.name / FILE
            if (
                file.parent.exists()
                or (file.parent.parent / FILE).exists()
                or described(call.content, file).name in skills.all()
            ):
                raise ToolError(f"{call.name} exists already. Edit it, or choose another name.")
        else:
            file = skills.find(call.name).file
        check_within(skills.folder, file)
        if call.action == "delete":
            shutil.rmtree(file.parent)
            return "Deleted."
        name = described(call.content, file).name
        skills.shelf.write(skills.folder, file, call.content.rstrip() + "\n")
    return f"Saved as the skill {name}, in {file.parent}."
