"""The arguments of `skill_view` and `skill_manage`."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType


class View(Struct, frozen=True):
    name: str = ""
    file_path: Annotated[str, Meta(description="A file beside it")] = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    query: str = ""


class Manage(Struct, frozen=True):
    action: Literal["create", "edit", "patch", "write_file", "remove_file", "delete"]
    name: str
    category: str = ""
    content: Annotated[str, Meta(description="All of SKILL.md, with name and description in front matter")] = ""
    old_string: str = ""
    new_string: str | UnsetType = UNSET
    replace_all: bool = False
    file_path: str = ""
    file_content: str | UnsetType = UNSET
