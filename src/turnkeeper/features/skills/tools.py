"""`skill_view` and `skill_manage`. What they need is imported on first use, to keep start-up fast."""

from turnkeeper.features.skills.arguments import Manage, View
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.files.guarded_files import check_within
from turnkeeper.tools.paging import page_of, room_in
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError


def skill_tools(engine: Engine) -> list[Tool]:
    def view(call: View, context: Context) -> Prepared:
        return Prepared(lambda: in_thread(lambda: Output(_view(engine, call, context))))

    def manage(call: Manage, context: Context) -> Prepared:
        from turnkeeper.features.skills.changes import planned
        from turnkeeper.features.skills.skills import Skills

        checked = planned(skills := Skills(engine, context.space), call)

        def run() -> Output:
            with skills.files.changing(checked.shelf):
                change = planned(Skills(engine, context.space), call)  # Another turn may have come first.
                if (change.shelf, change.needs) != (checked.shelf, checked.needs):
                    raise ToolError("The skill has changed since this call was checked. Repeat it.")
                return change.apply()

        return Prepared(lambda: in_thread(run), checked.needs, show=checked.shown)

    return [
        define("skill_view", "Load a skill. Without a name, list them.", View, view, repeatable=True),
        define("skill_manage", "Save a way of working as a skill, for later sessions.", Manage, manage),
    ]


def _view(engine: Engine, call: View, context: Context) -> str:
    from turnkeeper.features.skills import listing, loading
    from turnkeeper.features.skills.skills import Skills
    from turnkeeper.features.skills.sources import may_hold_secrets

    skills, room = Skills(engine, context.space), room_in(context.output_cap)
    if call.name and call.query:
        raise ToolError("query searches the list of skills. Give either name or query.")
    if not call.name:
        if call.file_path:
            raise ToolError("Give the name of the skill that has this file.")
        return page_of(listing.in_full(skills.usable, call.query, room), call.offset, room)
    skill = skills.find(call.name)
    if not (call.file_path or call.offset):
        return loading.first_page(skills, skill, room)
    file = skill.folder / call.file_path if call.file_path else skill.file
    if call.file_path:
        check_within(skill.folder, file)
        if may_hold_secrets(file.resolve().relative_to(skill.folder.resolve())):
            raise ToolError(f"{call.file_path} may hold secrets, so it is not shown.")
        if not file.is_file():
            raise ToolError(f"The skill {skill.name} has no file {call.file_path}.")
    return page_of(loading.text_of(skills, skill, file), call.offset, room)
