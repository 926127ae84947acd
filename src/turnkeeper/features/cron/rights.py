"""What a job may be given: tools, a script and hosts. Nobody is asked when a job runs, so saving it is the gate."""

import os
import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, InvalidInputError, NotAllowedError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line
from turnkeeper.features.cron.queries import SESSION, Plan
from turnkeeper.redaction.scanner import MASK
from turnkeeper.runtime.engine import Engine
from turnkeeper.sandbox import hosts
from turnkeeper.service.principal import Principal
from turnkeeper.tools.protocol import Context, ToolError

_MOST_HOSTS = 20
_INTERPRETERS = {"sh": "bash", "bash": "bash", "py": "python3"}
TOOLSETS = {  # by Hermes Agent's names
    "web": ("web_search", "web_extract"),
    "search": ("web_search",),
    "file": ("read_file", "write_file", "patch", "search_files"),
    "browser": ("browser_*",),
    "skills": ("skill_*",),
    "delegation": ("delegate_task",),
    "kanban": ("kanban_*",),
}


def may_use(engine: Engine, options: TurnOptions, name: str) -> bool:
    """Whether a turn with these options has the tool, if there is such a tool."""
    names = options.tools if options.tools is not None else engine.builder.profile(options).tools
    if names is not None and name not in names:
        return False
    tool = engine.builder.tools.get(name)
    if not engine.home.users.space(options).is_confined or (tool and not tool.is_of_a_plugin):
        return True
    return name in (options.tools or ()) or any(fnmatchcase(name, one) for one in engine.home.settings.tools.shared)


def tools_of_a_run(engine: Engine, options: TurnOptions, wanted: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """A job's list only narrows, so a tool that its profile has lost since is lost to the job too."""
    try:
        return options.tools if wanted is None else tuple(one for one in wanted if may_use(engine, options, one))
    except ConfigError:  # The profile is gone, and the run will end by saying so.
        return ()


def with_tools_chosen_by(who: Principal, plan: Plan) -> Plan:
    """A job may have inherited a list of tools from its maker. An admin's own choice is not bound by that list."""
    is_within = plan.tools is not None and set(plan.tools) <= set(plan.options.tools or ())
    return (
        plan
        if is_within or not _is_an_admin_in_person(who)
        else replace(plan, options=replace(plan.options, tools=None))
    )


def _is_an_admin_in_person(who: Principal) -> bool:
    """False for an admin's agent, whose calls come from a session."""
    return who.is_admin and who.session is None


def checked_tools(engine: Engine, wanted: tuple[str, ...], *holders: TurnOptions) -> tuple[str, ...]:
    """Replace each toolset by its tools, and refuse a tool that any of the holders lacks."""
    builder, found = engine.builder, list[str]()

    def is_held(name: str) -> bool:
        return all(may_use(engine, options, name) for options in holders)

    offered = (name for name, tool in builder.tools.items() if tool.offered_to is None or tool.offered_to("cron"))
    usable = list(filter(is_held, offered))
    for name in wanted:
        is_of_a_server = name not in builder.tools and any(name.startswith(box.prefix) for box in builder.toolboxes)
        members = [one for one in usable if any(fnmatchcase(one, pattern) for pattern in TOOLSETS.get(name, ()))]
        if name in usable or (is_of_a_server and is_held(name)):
            found.append(name)
        elif members:
            found += members
        else:
            is_known = name in builder.tools or name in TOOLSETS or is_of_a_server
            problem = "This job cannot have the tool" if is_known else "There is no tool named"
            advice = (not is_known and did_you_mean(name, usable)) or f"It can have: {', '.join(usable) or 'none'}."
            raise InvalidInputError(f'{problem} "{one_line(name, 80)}". {advice}')
    return tuple(dict.fromkeys(found))


def checked_hosts(wanted: tuple[str, ...]) -> tuple[str, ...]:
    if len(wanted) > _MOST_HOSTS:
        raise InvalidInputError(f"A job has at most {_MOST_HOSTS} hosts.")
    found = []
    for text in wanted:
        try:
            found.append(str(hosts.of_url(text) if re.match(r"\w+://", text) else hosts.parse(text)))
        except ValueError as error:
            raise InvalidInputError(f'"{one_line(text, 80)}" is not a host. {error}') from None
    return tuple(dict.fromkeys(found))


def check_may_direct(who: Principal, plan: Plan, saved: Plan | None, *, has_approval: bool) -> None:
    """Hosts are allowed for a purpose, so only who may allow them may change what a job with hosts does."""
    if not plan.hosts or has_approval or _is_an_admin_in_person(who):
        return
    if saved and set(plan.hosts) <= set(saved.hosts) and _purpose(plan) == _purpose(saved):
        return
    if who.session:
        advice = "To change what it does, give hosts again, which asks for approval, or give hosts=[]."
        raise NotAllowedError(f"That job may reach {', '.join(plan.hosts)}. {advice}")
    raise NotAllowedError("Only an admin can give a job hosts, or change what a job with hosts does.")


def _purpose(plan: Plan) -> tuple[object, ...]:
    options = replace(plan.options, user="")
    return plan.prompt, plan.script, plan.skills, plan.tools, plan.context_from, plan.deliver, options


def checked_script(
    engine: Engine, who: Principal, script: str, options: TurnOptions, folder: Path | None = None
) -> str:
    """The command to store. Whatever its runs would be refused is refused now. This reads files."""
    if not (_is_an_admin_in_person(who) or may_use(engine, replace(who.given, user=who.user), "terminal")):
        raise NotAllowedError("A script is a command, and this agent has no terminal. Give the job a prompt instead.")
    if MASK in script:
        raise InvalidInputError(f"The script holds {MASK}, which only stands for a secret. Write the script in full.")
    space = engine.home.users.space(options)
    command = script if space.is_confined else _as_a_command(script, str(engine.home.path / "scripts"))
    if folder is None:  # The verdict does not depend on the folder, but the folder has to exist.
        (folder := space.workspace(engine.home.path)).mkdir(parents=True, exist_ok=True)
    context = Context(folder.resolve(), SESSION, "", "", "cron", options=options, space=space)
    try:
        needs = engine.builder.script.prepare({"command": command}, context).needs
    except ToolError as error:
        raise InvalidInputError(f"The script cannot run: {error}") from None
    for need in needs or ():
        raise InvalidInputError(f"The script cannot run unattended. Each run would need approval, because {need.why}.")
    return command


def _as_a_command(script: str, folder: str) -> str:
    """The bare name of a file in the home's `scripts/` runs that file."""
    found = re.fullmatch(r"(?:\w[\w.-]*/)*\w[\w.-]*\.(sh|bash|py)", script.strip())
    if found and os.path.isfile(file := f"{os.path.realpath(folder)}/{found[0]}"):  # noqa: PTH113 - it never raises
        return shlex.join([_INTERPRETERS[found[1]], file])
    return script
