"""Hermes' `cron/jobs.json`. Jobs arrive paused, so that two schedulers do not both fire them."""

import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from turnkeeper.app.wiring import new_engine
from turnkeeper.config.files import error_in, read_text
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, InvalidInputError, NotFoundError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clean
from turnkeeper.features.cron import queries
from turnkeeper.features.cron.jobs import first_run, save_new
from turnkeeper.features.cron.queries import Plan, StoredJob
from turnkeeper.features.cron.settings import home_zone
from turnkeeper.features.hermes.models import model_of
from turnkeeper.features.hermes.move import DELETED, Json, Loss, Move, as_list
from turnkeeper.features.hermes.people import People, Place
from turnkeeper.features.hermes.scripts import Script, script_of
from turnkeeper.features.hermes.toolsets import Toolsets
from turnkeeper.features.skills.skills import skill_files
from turnkeeper.store import imported
from turnkeeper.store.protocol import Db, Store
from turnkeeper.system.files import expanded

_PAUSED_FOR = "It was imported. Pause it in Hermes, then resume it here."
_HOMES_IN_ORDER = ("matrix", "telegram", "discord", "slack")  # in which Hermes looks for a home chat


def listed_jobs(move: Move) -> list[Json]:
    file = move.source / "cron" / "jobs.json"
    with move.attempt("job", file.name):
        try:
            document = json.loads(read_text(file).strip() or "[]", strict=False)
        except ValueError as error:
            raise error_in(file, f"not valid JSON: {error}.") from None
        return [dict(job) for job in (document["jobs"] if isinstance(document, dict) else document)]
    return []


async def move_jobs(move: Move, listed: list[Json], people: People, toolsets: Toolsets, store: Store | None) -> None:
    """Save each job as paused. `store` is None in a dry run on a home that has no store yet."""
    planner = _Planner(move, people, toolsets)
    new: list[tuple[Json, StoredJob, list[str]]] = []
    spaces: dict[str, str] = {}  # of the jobs that are here once the import is over
    for written in listed:
        with move.attempt("job", _name(written)):
            job_id = _our_id(written.get("id") or written)
            people.chats.jobs[str(written.get("id"))] = planner.place(written)
            if store and (ours := await _stored(store, job_id)):
                move.report("job", _name(written), "kept ours", f"It is there already, as {job_id}.")
                spaces[job_id] = ours.space
            elif store and job_id in await store.read(imported.remembered, [job_id]):
                raise ConfigError(DELETED)
            elif job_id in spaces:
                raise ConfigError("Another job has the same id.")
            else:
                notes = [f"Paused: `turnkeeper cron resume {job_id}`."]
                new.append((written, job := planner.job(written, job_id, notes), notes))
                spaces[job_id] = job.space
    fed_by: dict[str, tuple[str, ...]] = {}
    for written, job, notes in new:
        with move.attempt("job", _name(written)):
            fed_by[job.id] = tuple(_sources(written, job, spaces, fed_by, notes))
            job.plan = replace(job.plan, context_from=fed_by[job.id])
            if store and not move.dry_run:
                await store.write(_save, job)
            move.moved("job", _name(written), *notes)


async def _save(db: Db, job: StoredJob) -> None:
    await save_new(db, job)
    await imported.remember(db, job.id)


def _name(written: Json) -> str:
    return str(written.get("name") or written.get("id"))


def _our_id(theirs: object) -> str:
    return "j_hermes" + hashlib.sha256(clean(str(theirs)).encode()).hexdigest()[:14]


def _sources(
    written: Json, job: StoredJob, spaces: dict[str, str], fed_by: dict[str, tuple[str, ...]], notes: list[str]
) -> Iterator[str]:
    """A job gets its own last answer anyway. It waits for its sources' runs, so they must not form a cycle."""
    for source in dict.fromkeys(map(str, as_list(written.get("context_from")) if job.plan.uses_model else ())):
        if (ours := _our_id(source)) == job.id:
            continue
        if spaces.get(ours) != job.space:
            why = "is another user's" if ours in spaces else "was not imported"
            notes.append(Loss(f"It gets no context from the job {source}, which {why}."))
        elif job.id in _upstream(ours, fed_by):
            notes.append(Loss(f"It gets no context from the job {source}, which waits for this one."))
        else:
            yield ours


def _upstream(job_id: str, fed_by: dict[str, tuple[str, ...]]) -> list[str]:
    found, seen = [job_id], {job_id}
    for one in found:  # The list grows by each job's own sources.
        found += (further := set(fed_by.get(one, ())) - seen)
        seen |= further
    return found


async def _stored(store: Store, job_id: str) -> StoredJob | None:
    try:
        return await store.read(queries.one, job_id)
    except NotFoundError:
        return None


class _Planner:
    def __init__(self, move: Move, people: People, toolsets: Toolsets) -> None:
        self._move, self._people, self._toolsets = move, people, toolsets
        self._engine = new_engine(move.imported, names=("channels",))
        files = (file for home in (move.source, move.home) for file in skill_files(str(home / "skills")))
        self._skills = {Path(file).parent.name for file in files} | move.imported_skills

    def place(self, written: Json) -> Place:
        if not (origin := _origin(written)):
            return Place()
        return self._people.chats.of(origin["platform"], str(origin["chat_id"]), origin.get("user_id"))

    def job(self, written: Json, job_id: str, notes: list[str]) -> StoredJob:
        """A job that was made in a chat is that chat's, so that the chat can see it and pause it."""
        notes += [] if written.get("enabled", True) else ["It was disabled in Hermes."]
        place, chat = self.place(written), _route(_origin(written))
        options = place.options(self._people.users)
        if place.group and place.account not in self._people.users:
            options = replace(options, user=OWNER)  # A group's job needs somebody's budget, and is confined either way.
        if options.space != OWNER and written.get("script"):
            if not written.get("no_agent"):
                raise ConfigError(f"It is {options.space}'s, and only the owner's jobs can read the home's scripts/.")
            notes.append("It is yours and its chat cannot pause it, since only your jobs can read scripts/.")
            options, chat = TurnOptions(), ""
        elif options.space != OWNER:
            notes.append(f"It belongs to {options.space}, and reaches only that folder.")
        plan, now = self._plan(written, options, notes), time.time()
        creator = chat if place != Place() and chat else None
        return StoredJob(plan, job_id, options.space, creator, now, "paused", _PAUSED_FOR, first_run(plan, now))

    def _plan(self, written: Json, options: TurnOptions, notes: list[str]) -> Plan:
        repeat = written.get("repeat") or {}
        times = int(repeat["times"]) - int(repeat.get("completed") or 0) if repeat.get("times") else None
        if (times is not None and times < 1) or written.get("state") == "completed":
            raise ConfigError("It has had its last run.")
        script = script_of(self._move, str(written["script"]), notes) if written.get("script") else Script()
        prompt, skills = "", tuple[str, ...]()
        if not written.get("no_agent"):
            skills = tuple(map(str, as_list(written.get("skills") or written.get("skill"))))
            otherwise = (
                "Do what your skills say." if skills else "Report on the script's output." * bool(script.command)
            )
            prompt = clean(str(written.get("prompt") or otherwise))
            options = self._with_agent(written, options, notes)
            notes += self._missing(skills)
        if not (prompt.strip() or script.command):
            raise ConfigError("It has neither a prompt nor a script.")
        if written.get("workdir") and options.space == OWNER:
            options = replace(options, workspace=str(expanded(written["workdir"])))
            self._engine.builder.check_for_later(TurnOptions(workspace=options.workspace))
        elif written.get("workdir"):
            notes.append(Loss(f"It does not work in {written['workdir']}."))
        name = clean(str(written.get("name") or prompt[:40] or written["script"]))
        schedule, deliver = _schedule(written["schedule"]), self._targets(written, notes)
        plan = Plan(name, prompt, schedule, home_zone(self._engine.home), deliver, options, skills, times)
        return replace(plan, script=script.command, hosts=script.hosts)

    def _with_agent(self, written: Json, options: TurnOptions, notes: list[str]) -> TurnOptions:
        limit = self._toolsets.of_job(written)
        notes += filter(None, [limit.note])
        options = replace(options, tools=limit.tools, agent=self._engine.home.users.settings(options.user).agent)
        try:
            return replace(options, model=model_of(self._move, written))
        except ConfigError as error:
            notes.append(Loss(f"It uses the usual model, and not its own: {error}"))
            return options

    def _missing(self, skills: tuple[str, ...]) -> Iterator[str]:
        disabled = self._move.written("skills", "disabled") or ()
        for name in (skill.rpartition("/")[2] for skill in skills):
            if name in disabled or name not in self._skills:
                yield Loss(f"Its skill {name} is {'disabled' if name in disabled else 'in no folder'}.")

    def _targets(self, written: Json, notes: list[str]) -> tuple[str, ...]:
        found: list[str] = []
        for name in (name.strip() for one in as_list(written.get("deliver")) for name in one.split(",")):
            try:
                found += self._engine.targets.checked(self._meant_by(name, _origin(written)))
            except InvalidInputError as error:
                notes.append(Loss(f"It will not deliver to {name}: {error}"))
        return tuple(dict.fromkeys(found))

    def _meant_by(self, target: str, origin: Json) -> list[str]:
        """To Hermes, a platform's bare name is the job's own chat if that is on the platform, and not the home chat."""
        if target in ("local", ""):
            return []
        if origin and target in ("origin", origin["platform"]):
            return [_route(origin)]
        if target.lower() not in ("origin", "all"):
            return [target]
        if not (homes := [name for name in _HOMES_IN_ORDER if self._move.written("channels", name, "home")]):
            raise InvalidInputError("No channel has a home chat.")
        return homes[:1] if target == "origin" else homes


def _origin(written: Json) -> Json:
    origin = written.get("origin")
    return origin if isinstance(origin, dict) and origin.get("platform") and origin.get("chat_id") else {}


def _route(origin: Json) -> str:
    return clean(":".join(str(origin[key]) for key in ("platform", "chat_id", "thread_id") if origin.get(key)))


def _schedule(schedule: Json | str) -> str:
    if isinstance(schedule, str):
        return schedule
    if schedule["kind"] == "interval":
        return f"every {schedule['minutes']}m"
    return str(schedule["expr" if schedule["kind"] == "cron" else "run_at"])
