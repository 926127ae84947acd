"""`skill_view` and `skill_manage`."""

import itertools
import os
import re
import shutil
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnkeeper.core.text import count, one_line
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import FILE, Skills, described
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.files.guarded_files import check_within
from turnkeeper.tools.paging import page_of, room_in
from turnkeeper.tools.protocol import Context, Need, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import checksum, diff, located, quoted

_NAME = r"[A-Za-z0-9][\w.-]{0,63}"
_MOST_FILES_LISTED = 50
_SHORTEST_DESCRIPTION = 60


class View(Struct, frozen=True):
    name: str = ""
    file_path: Annotated[str, Meta(description="A file beside it")] = ""
    offset: Annotated[int, Meta(ge=0, description="To go on in a text that was cut")] = 0


class Manage(Struct, frozen=True):
    action: Literal["create", "edit", "delete"]
    name: str
    content: Annotated[
        str, Meta(description="All of SKILL.md: front matter with name and description, then Markdown")
    ] = ""


def skill_tools(engine: Engine) -> list[Tool]:
    def view(call: View, context: Context) -> Prepared:
        skills, room = Skills(engine, context.space), room_in(context.output_cap)
        return Prepared(lambda: in_thread(lambda: Output(page_of(_view(skills, call, room), call.offset, room))))

    def manage(call: Manage, context: Context) -> Prepared:
        skills = Skills(engine, context.space)
        needs = (Need("it deletes a skill"),) if call.action == "delete" else None
        return Prepared(lambda: in_thread(_manage, skills, call), needs, show=lambda: _show(skills, call))

    return [
        define("skill_view", "Load a skill. Without a name, list them.", View, view, repeatable=True),
        define("skill_manage", "Save a way of working as a skill, for later sessions.", Manage, manage),
    ]


def _view(skills: Skills, call: View, room: int) -> str:
    if not call.name:
        return _listing(list(skills.usable().values()), room)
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


def _listing(skills: list[Skill], room: int) -> str:
    """The list of all skills. Descriptions are shortened so that it fits one page, if it can."""
    spare = room - sum(len(f"- {skill.name}: …\n".encode()) for skill in skills)
    lines = [f"- {skill.name}: {skill.description}" for skill in skills]
    if len("\n".join(lines).encode()) > room:
        length = max(spare // len(skills), _SHORTEST_DESCRIPTION)
        lines = [f"- {skill.name}: {one_line(skill.description, length)}" for skill in skills]
    return "\n".join(lines) or "There are none."


def _manage(skills: Skills, call: Manage) -> Output:
    with skills.files.changing(folder := _folder(skills, call)):
        file = _target(skills, call)
        if call.action == "delete":
            shutil.rmtree(file.parent)
            return Output("Deleted.")
        name = described(call.content, file).name
        skills.files.write(folder, file, _text(call))
    return Output(f"Saved as the skill {name}, in {file.parent}.")


def _show(skills: Skills, call: Manage) -> str:
    file = _target(skills, call)
    if call.action != "delete":
        lines, _ = diff(skills.files.read(file), _text(call))
        return f"# {'Creates' if call.action == 'create' else 'Changes'} {_located(file)}\n{lines}"
    folder = file.parent
    names = sorted(quoted(str(path.relative_to(folder))) for path in folder.rglob("*") if not path.is_dir())
    heading = f"# Deletes the folder {_located(folder)}, with {count(len(names), 'file')}"
    if rest := names[_MOST_FILES_LISTED:]:
        names[_MOST_FILES_LISTED:] = [f"[{len(rest):,} more are not shown. Checksum: {checksum(str(rest))}.]"]
    return "\n".join([heading, *names])


def _folder(skills: Skills, call: Manage) -> Path:
    return skills.folder if call.action == "create" else skills.folder_to_change(skills.find(call.name))


def _target(skills: Skills, call: Manage) -> Path:
    if call.action == "create":
        if not re.fullmatch(f"(?:{_NAME}/)?{_NAME}", call.name, re.ASCII):
            raise ToolError("A name is [CATEGORY/]NAME, of letters, digits, dots, dashes and underscores.")
        file = skills.folder / call.name / FILE
        is_place_taken = file.parent.exists() or (file.parent.parent / FILE).exists()
        if is_place_taken or described(call.content, file).name in skills.all():
            raise ToolError(f"{call.name} exists already. Edit it, or choose another name.")
    else:
        file = skills.find(call.name).file
    check_within(_folder(skills, call), file)
    return file


def _text(call: Manage) -> str:
    return call.content.rstrip() + "\n"


def _located(path: Path) -> str:
    return located(str(path), os.path.realpath(path), "/")
