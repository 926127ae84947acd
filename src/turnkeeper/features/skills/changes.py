"""What a call of `skill_manage` would change. It is worked out first, so that it can be shown and approved."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from turnkeeper.config.files import text_of
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import clean, count, size
from turnkeeper.features.skills.arguments import Manage
from turnkeeper.features.skills.loading import is_markdown
from turnkeeper.features.skills.placeholders import filled
from turnkeeper.features.skills.skill import FILE, NAME, Skill
from turnkeeper.features.skills.skills import Skills, described
from turnkeeper.system.files import replace_file
from turnkeeper.tools.files.definitions import Edit
from turnkeeper.tools.files.edits import edited
from turnkeeper.tools.files.guarded_files import check_within
from turnkeeper.tools.protocol import Need, Output, ToolError
from turnkeeper.tools.showing import checksum, diff, located, quoted

_MOST_FILES_SHOWN = 50
_MOST_BYTES = 1_000_000  # A larger file could not be read again.
_TAKES = {
    "create": {"content"},
    "edit": {"content"},
    "patch": {"old_string", "new_string", "replace_all", "file_path"},
    "write_file": {"file_path", "file_content", "content"},
    "remove_file": {"file_path"},
    "delete": {"content"},  # Some models send it with every call, and it cannot change what is deleted.
}


class Writing(NamedTuple):
    shelf: Path  # the folder of skills that it is in
    file: Path
    before: str
    after: str
    done: str  # what the model is told
    variables: tuple[str, ...] = ()  # those that the skill's commands would gain

    @property
    def needs(self) -> tuple[Need, ...] | None:
        if not self.variables:
            return None
        return (Need(f"it lets the agent's commands use the value of {', '.join(self.variables)}", widens=True),)

    def shown(self) -> str:
        lines, _ = diff(self.before, self.after)
        return f"# {'Changes' if self.file.exists() else 'Creates'} {_located(self.file)}\n{lines}"

    def apply(self) -> Output:
        mode = self.file.stat().st_mode & 0o777 if self.file.exists() else 0o600
        self.file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.file, self.after, mode | 0o100 if self.after.startswith("#!") else mode)
        return Output(self.done)


class Removal(NamedTuple):
    shelf: Path
    path: Path  # a skill's folder, or one of its files
    needs: tuple[Need, ...]

    def shown(self) -> str:
        if not self._is_a_folder:
            return f"# Deletes {quoted(str(self.path))}"
        names = sorted(quoted(str(path.relative_to(self.path))) for path in self.path.rglob("*") if not path.is_dir())
        heading = f"# Deletes the folder {_located(self.path)}, with {count(len(names), 'file')}"
        if rest := names[_MOST_FILES_SHOWN:]:
            names[_MOST_FILES_SHOWN:] = [f"[{len(rest):,} more are not shown. Checksum: {checksum(str(rest))}.]"]
        return "\n".join([heading, *names])

    def apply(self) -> Output:
        if self._is_a_folder:
            shutil.rmtree(self.path)
        else:
            self.path.unlink()
        return Output("Deleted.")

    @property
    def _is_a_folder(self) -> bool:
        return self.path.is_dir() and not self.path.is_symlink()


Change = Writing | Removal


def planned(skills: Skills, call: Manage) -> Change:
    """Raises ToolError or InvalidInputError. This changes nothing."""
    given = {name for name in set().union(*_TAKES.values()) if getattr(call, name)}
    if unused := given - _TAKES[call.action]:
        takes = ", ".join(["name", *sorted(_TAKES[call.action])])
        raise ToolError(f"{call.action} takes no {' or '.join(sorted(unused))}. It takes {takes}.")
    name = f"{call.category}/{call.name}" if call.category else call.name
    if call.action == "create":
        return _creation(skills, name, call.content)
    skill = skills.named(name)
    if skill.is_disabled:
        raise ToolError(skill.obstacle)
    check_within(shelf := skills.folder_to_change(skill), skill.file)
    if call.action == "delete":
        return Removal(shelf, skill.folder, (Need("it deletes a skill"),))
    file = _file_of(skill, call)
    if call.action == "remove_file":
        return Removal(shelf, file, (Need("it deletes a file of a skill"),))
    before = skills.read(skill, file)
    after = _new_text(skills, skill, file, before, call)
    if file == skill.file:
        return _of_the_skill(skills, Writing(shelf, file, before, after, ""), skill)
    return Writing(shelf, file, before, _checked(after), f"Saved {file}.")


def _creation(skills: Skills, name: str, content: str) -> Writing:
    if not re.fullmatch(f"(?:{NAME}/){{0,3}}{NAME}", name, re.ASCII) or FILE.lower() in name.lower().split("/"):
        raise ToolError("A name is [CATEGORY/]NAME, of letters, digits, dots, dashes and underscores.")
    check_within(skills.folder, file := skills.folder / name / FILE)
    if file.parent.exists() or any(file.is_relative_to(one.folder) for one in skills.all.values()):
        raise ToolError(f"{name} exists already. Edit it, or choose another name.")
    return _of_the_skill(skills, Writing(skills.folder, file, "", content.rstrip() + "\n", ""), None)


def _of_the_skill(skills: Skills, writing: Writing, old: Skill | None) -> Writing:
    """Check a new SKILL.md, and note the variables that it adds."""
    try:  # It is judged as it will be read back: a lone carriage return then begins a line, and so may begin a field.
        writing = writing._replace(after=text_of(clean(_checked(writing.after)).encode(), writing.file))
        new = described(writing.after, writing.file)
    except ConfigError as error:
        raise ToolError(f"Nothing was saved, because the skill would be broken. {error}") from None
    if new.warning and not (old and old.warning):
        raise ToolError(f"Nothing was saved. Mend the front matter. {new.warning}")
    keeps_its_name = old and not old.problem and described(writing.before, writing.file).name == new.name
    if not keeps_its_name and new.name in skills.all and skills.all[new.name] != old:
        raise ToolError(f"{new.name} exists already. Edit it, or choose another name.")
    added = () if skills.space.is_confined else new.variables_beyond(old)
    return writing._replace(done=f"Saved as the skill {new.name}, in {new.folder}.", variables=added)


def _file_of(skill: Skill, call: Manage) -> Path:
    """SKILL.md is recognised under any spelling and through any link, so that no change to it goes unchecked."""
    if not call.file_path and call.action in ("write_file", "remove_file"):
        raise ToolError(f"{call.action} needs file_path, such as scripts/check.py.")
    if "\0" in call.file_path:
        raise ToolError("file_path holds a NUL character.")
    check_within(skill.folder, file := skill.folder / (call.file_path or skill.file.name))
    real, own = (Path(os.path.realpath(one)) for one in (file, skill.file))
    if real == own or (real.name.lower() == FILE.lower() and real.parent == Path(os.path.realpath(skill.folder))):
        if call.action == "remove_file":
            raise ToolError(f"A skill needs its {FILE}. To remove the whole skill, use delete.")
        return skill.file
    if file.is_dir():
        raise ToolError(f"{call.file_path} is a folder. Name a file.")
    if not file.is_file() and call.action != "write_file":
        raise ToolError(f"The skill {skill.name} has no file {call.file_path}.")
    return file


def _new_text(skills: Skills, skill: Skill, file: Path, before: str, call: Manage) -> str:
    """The model has seen the real folder in place of each placeholder, and the file must keep its placeholders."""
    seen = filled(before if file == skill.file or is_markdown(file) else "", skill, skills)
    if call.action == "edit":
        return seen.unfilled(call.content).rstrip() + "\n"
    if call.action == "write_file":
        if (call.file_content is UNSET and not call.content) or (call.file_content and call.content):
            raise ToolError("write_file needs the file's text in file_content, and no content beside it.")
        return seen.unfilled(call.file_content or call.content)
    if call.new_string is UNSET:
        raise ToolError('patch needs new_string. To delete the text, give "".')
    old = call.old_string if call.old_string in before else seen.unfilled(call.old_string)
    return edited(file.name, before, [Edit(old, seen.unfilled(call.new_string), call.replace_all)])


def _checked(text: str) -> str:
    if size(text) > _MOST_BYTES:
        raise ToolError("A skill's file may have up to 1 MB. Split it into several.")
    return text


def _located(path: Path) -> str:
    return located(str(path), os.path.realpath(path), "/")
