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
from turnkeeper.tools.toolsets import tools_in

_MOST_HOSTS = 20
_NARROW_IT = "To change what it does, also give tools, naming only your own, or ask an admin."
_INTERPRETERS = {"sh": "bash", "bash": "bash", "py": "python3"}


def may_use(engine: Engine, options: TurnOptions, name: str) -> bool:
    """Whether a turn with these options has the tool, if there is such a tool."""
    names = _list_of(engine, options)
    if names is not None and name not in names and _group_of(engine, name) not in names:
        return False
    tool = engine.builder.tools.get(name)
    if not engine.home.users.space(options).is_confined or (tool and not tool.is_of_a_plugin):
        return True
    return name in (options.tools or ()) or any(fnmatchcase(name, one) for one in engine.home.settings.tools.shared)


def _list_of(engine: Engine, options: TurnOptions) -> tuple[str, ...] | None:
    return options.tools if options.tools is not None else engine.builder.profile(options).tools


def _group_of(engine: Engine, name: str) -> str | None:
    """`mcp_SERVER_*`, for that name itself and for a tool of that server."""
    boxes = () if name in engine.builder.tools else engine.builder.toolboxes
    return next(filter(None, (box.group_of(name) for box in boxes)), None)


def _offered_to_jobs(engine: Engine) -> list[str]:
    return [name for name, tool in engine.builder.tools.items() if tool.offered_to is None or tool.offered_to("cron")]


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
    found = list[str]()

    def is_held(name: str) -> bool:
        return all(may_use(engine, options, name) for options in holders)

    usable = list(filter(is_held, _offered_to_jobs(engine)))
    for name in wanted:
        group, toolset = _group_of(engine, name), tools_in([name])
        if name in usable or (group and is_held(name)):
            found.append(name)
        elif name not in engine.builder.tools and (members := [one for one in usable if one in toolset]):
            found += members
        else:
            is_known = name in engine.builder.tools or toolset or group
            problem = "This job cannot have the tool" if is_known else "There is no tool named"
            advice = (not is_known and did_you_mean(name, usable)) or f"It can have: {', '.join(usable) or 'none'}."
            raise InvalidInputError(f'{problem} "{one_line(name, 80)}". {advice}')
    return tuple(dict.fromkeys(found))


def gives_new_instructions(plan: Plan, saved: Plan) -> bool:
    """A script counts too, since the model is given what it prints."""
    keys = ("prompt", "script", "skills", "context_from", "tools")
    return any(getattr(plan, key) != getattr(saved, key) for key in keys)


def check_gains_no_tool(engine: Engine, agent: TurnOptions, plan: Plan) -> None:
    """An agent that tells a job what to do has the use of that job's tools, so it must have them all itself."""
    names = plan.tools if plan.tools is not None else _list_of(engine, plan.options)
    if names is None and _list_of(engine, agent) is not None:
        raise NotAllowedError(f"That job has every tool, and you do not. {_NARROW_IT}")
    offered = _offered_to_jobs(engine)
    for name in names or ():
        is_given = (name in offered or _group_of(engine, name)) and may_use(engine, plan.options, name)
        if is_given and not may_use(engine, agent, name):
            raise NotAllowedError(f"That job has {name}, which you lack. {_NARROW_IT}")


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
