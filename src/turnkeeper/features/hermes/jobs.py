"""Hermes' `cron/jobs.json`. Jobs arrive paused, so that two schedulers do not both fire them."""

import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.app.wiring import new_engine
from turnkeeper.config.files import error_in, read_text
from turnkeeper.config.home import Home
from turnkeeper.config.presets import PRESETS
from turnkeeper.config.targets import Targets
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, InvalidInputError, NotFoundError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clean
from turnkeeper.features.cron import queries
from turnkeeper.features.cron.jobs import first_run, save_new
from turnkeeper.features.cron.queries import Plan, StoredJob
from turnkeeper.features.cron.settings import home_zone
from turnkeeper.features.hermes.move import Json, Move, as_list
from turnkeeper.features.skills.skills import skill_files
from turnkeeper.runtime.engine import Engine
from turnkeeper.store.protocol import Store
from turnkeeper.system.files import expanded

_PAUSED_FOR = "It was imported. Pause it in Hermes, then resume it here."


def listed_jobs(move: Move) -> list[Json]:
    file = move.source / "cron" / "jobs.json"
    with move.attempt("job", file.name):
        try:
            document = json.loads(read_text(file).strip() or "[]", strict=False)
        except ValueError as error:
            raise error_in(file, f"not valid JSON: {error}.") from None
        return [dict(job) for job in (document["jobs"] if isinstance(document, dict) else document)]
    return []


async def move_jobs(move: Move, listed: list[Json], store: Store | None) -> None:
    """Save each job as paused. `store` is None in a dry run on a home that has no store yet."""
    engine = new_engine(move.imported, names=("channels",))
    for written in listed:
        with move.attempt("job", name := str(written.get("name") or written.get("id"))):
            job_id = "j_hermes" + hashlib.sha256(clean(str(written.get("id") or written)).encode()).hexdigest()[:14]
            if store and await _exists(store, job_id):
                move.report("job", name, "kept ours", f"It is there already, as {job_id}.")
                continue
            notes = [f"Paused: `turnkeeper cron resume {job_id}`."]
            notes += [] if written.get("enabled", True) else ["It was disabled in Hermes."]
            plan = _plan(written, engine.home, engine.targets, notes)
            notes += _obstacles(move, plan, engine)
            job = StoredJob(plan, job_id, OWNER, None, time.time(), "paused", _PAUSED_FOR, first_run(plan, time.time()))
            if store and not move.dry_run:
                await store.write(save_new, job)
            move.moved("job", name, " ".join(notes))


def _obstacles(move: Move, plan: Plan, engine: Engine) -> Iterator[str]:
    try:
        engine.builder.check_for_later(plan.options)
    except ConfigError as error:
        yield f"Its runs will fail: {error}"
    files = (file for home in (move.source, move.home) for file in skill_files(str(home / "skills")))
    folders = {Path(file).parent.name for file in files}
    yield from (f"No folder holds its skill {name}." for name in plan.skills if name.rpartition("/")[2] not in folders)


async def _exists(store: Store, job_id: str) -> bool:
    try:
        return bool(await store.read(queries.one, job_id))
    except NotFoundError:
        return False


def _plan(written: Json, home: Home, targets: Targets, notes: list[str]) -> Plan:
    skills, repeat = tuple(map(str, as_list(written.get("skills")))), written.get("repeat") or {}
    if written.get("script") or not (written.get("prompt") or skills):
        raise ConfigError("It runs a script, or has no prompt. Jobs here run a prompt only.")
    times = int(repeat["times"]) - int(repeat.get("completed") or 0) if repeat.get("times") else None
    if times is not None and times < 1:
        raise ConfigError("It has had its last run.")
    workdir = written.get("workdir") and str(expanded(written["workdir"]))
    prompt = clean(str(written.get("prompt") or "Do what your skills say."))
    name, deliver = clean(str(written.get("name") or prompt[:40])), _targets(written, targets, notes)
    options, zone = TurnOptions(_model(written, home, notes), workspace=workdir or None), home_zone(home)
    return Plan(name, prompt, _schedule(written["schedule"]), zone, deliver, options, skills, times)


def _model(written: Json, home: Home, notes: list[str]) -> str | None:
    model, provider = written.get("model"), written.get("provider") or "auto"
    if provider not in (*PRESETS, "custom", "auto"):
        notes.append(f"It uses the usual model, as the provider {provider} is not supported.")
        return None
    if not model or provider in PRESETS:
        return f"{provider}:{model}" if model else None
    usual = home.settings.model.provider if home.settings.model else "openai"
    return f"{usual}:{model}" if ":" in str(model) else str(model)  # else mistral:7b would name a provider


def _schedule(schedule: Json | str) -> str:
    if isinstance(schedule, str):
        return schedule
    if schedule["kind"] == "interval":
        return f"every {schedule['minutes']}m"
    return str(schedule["expr" if schedule["kind"] == "cron" else "run_at"])


def _targets(written: Json, targets: Targets, notes: list[str]) -> tuple[str, ...]:
    origin, deliver = written.get("origin") or {}, written.get("deliver") or "local"
    route = ":".join(str(origin[key]) for key in ("platform", "chat_id", "thread_id") if origin.get(key))
    found: list[str] = []
    for name in (one.strip() for one in (deliver.split(",") if isinstance(deliver, str) else deliver)):
        try:
            found += () if name in ("local", "") else targets.checked([(route or name) if name == "origin" else name])
        except InvalidInputError as error:
            notes.append(f"It will not deliver to {name}: {error}")
    return tuple(dict.fromkeys(found))
