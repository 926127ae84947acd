"""What an archive holds, and what a home that is restored from it does."""

import contextlib
import gzip
import io
import sqlite3
import tarfile
import zipfile

import apsw
import pytest

from tests.support.command import UNGUARDED
from tests.support.project import ROOT
from tests.support.provider import KEY, say

SETTINGS = """
# Who pays: the ops team.
# api_key = "hush-commented"
[[fallbacks]]
name = "m"
base_url = "https://user:hush%40url@example.test/v1?api-version=2024-10-01-preview&key=hush-query"
api_key = ["hush-first", 'hush-second', "${FROM_ENV}"]  # before: hush-1f2e3d4c5b6a
headers = { Authorization = "Bearer hush-header", X-Tenant = "hush-77aa88bb99", X-Title = "Our gateway" }
extra_body = { auth = { user = "ops", token = "hush-body" }, temperature = 0.5 }
[channels.slack]
token = "hush"
app_token = \"\"\"hush-#app\"\"\"
[webhooks.out]
url = "https://example.test/services/hush0123456789abcdefXYZ"
secret = "whsec_aHVzaC1odXNoLWh1c2g="
[webhooks.slack]
url = "https://example.test/getMonthlyReportsByRegion/hushQwErTyXZabKLmnOPqrSt"
[webhooks.phone]
url = "https://example.test/topics/hush-plain-topic?code=hush&hush-bare"
[webhooks.local]
url = "http://localhost:9000/endings"
[mcp.notes]
command = "docker"
args = ["run", "-e", "NOTES=hush in words", "-e", "TZ=Europe/Oslo", "--header", "X-Team: hush", "--at=https://a.test?t=hush"]
env = { NOTION = "hush-only-words", SITE = "https://site.test/a", DATA_DIR = "/srv/notes", READ_ONLY = "true" }
# env = { NOTION = "hush-older-words" }
[agents.scout]
instructions = "Search at https://find.test/?q=TERM first."
[otel]
headers = { x-honeycomb-team = "hush" }
[mcp.errors]
command = "uvx"
args = ["git+https://hush0123456789abcdef@example.test/a", "git+ssh://deploy@example.test/b"]
[mcp.git]
command = "server"
args = ["--verbose", "--api-key", "hush-flag", "--password=hush-equals", "-e", "GH_TOKEN=hush-pair", "repo"]
env = { DB = "postgresql://me:hush-db@example.test/db", SERVICE_SECRET = "hush-env", LOG_LEVEL = "debug" }
"""


def files(archive):
    with tarfile.open(archive) as opened:
        return {one.name: opened.extractfile(one).read() for one in opened if one.isfile()}


def zipped(text):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", text)
    return data.getvalue()


def restore(command, archive):
    home = archive.with_name("restored")
    with tarfile.open(archive) as opened:
        opened.extractall(home, filter="data")
    command.environment["TURNKEEPER_HOME"] = str(home)
    return home


def test_a_backup_taken_during_a_turn_restores_it_once_its_key_is_put_back(command, provider, midway):
    home = restore(command, command.workspace / command("backup").stdout.strip())
    refused = command("resume")
    assert refused.returncode == 2 and "[model] api_key reads RESTORED_MODEL_API_KEY" in refused.stderr
    assert "Set RESTORED_MODEL_API_KEY in .env" in (home / "RESTORE.txt").read_text()
    (home / ".env").write_text(f"RESTORED_MODEL_API_KEY={KEY}")
    provider.script(say("Restored."))
    assert (command("resume").stdout, provider.requests[-1].key) == ("Restored.\n", KEY)
    assert command.json("doctor")["ok"]


@pytest.mark.parametrize("mistake", ["", "[agent]\nmax_stepz = 1"], ids=["valid", "wrong"])
def test_no_secret_of_the_settings_is_in_a_backup_and_the_rest_of_them_is(command, tmp_path, mistake):
    command.configure(SETTINGS, mistake)
    command.environment["FROM_ENV"] = "from-the-environment"
    told = command("backup", tmp_path / "b.tgz").stderr
    kept = files(tmp_path / "b.tgz")["config.toml"].decode()
    assert "hush" not in kept + told and "aHVzaC1" not in kept
    for harmless in ("ops team", "2024-10-01-preview", '"${FROM_ENV}"', "Our gateway", '"debug"', '"repo"', '"ops"'):
        assert harmless in kept
    for harmless in (
        "localhost:9000/endings",
        "q=TERM",
        "TZ=Europe/Oslo",
        '"https://site.test/a"',
        '"/srv/notes"',
        '"true"',
    ):
        assert harmless in kept
    assert "RESTORED_WEBHOOKS_OUT_URL_SECRET in .env to just the part of [webhooks.out] url" in told
    assert "/getMonthlyReportsByRegion/" in kept and "//deploy@" in kept
    assert '"Bearer ${RESTORED_FALLBACKS_1_HEADERS_AUTHORIZATION}"' in kept and "[channels.slack] app_token" in told


def test_other_files_lose_their_secrets_unless_they_are_asked_for(command, tmp_path):
    secret_files = {
        ".env": b"SEARCH_TOKEN=hush-search",
        ".env.old": b"SEARCH_TOKEN=hush-older",
        ".git/objects/a": gzip.compress(b"hush"),
        "config.toml.swp": b"\0api_key = hush-older",
        "workspace/app/prod.env": b"PASSWORD=hush-app",
        "workspace/dump.bin": b"\xff" + KEY.encode(),
        "workspace/wide.txt": KEY.encode("utf-16"),
        "workspace/old.log.gz": gzip.compress(KEY.encode() * 9),
        "workspace/report.docx": zipped(KEY * 9),
        "workspace/program.pyz": b"#!/usr/bin/env python3\n" + zipped(KEY * 9),
        "workspace/nested.gz": gzip.compress(zipped(KEY * 9)),
    }
    kept_files = {
        "config.toml.bak": b'[model]\napi_key = "hush-older"\n',
        "memories/MEMORY.md": b"Search with hush-search. Tea, no milk.",
        "workspace/app/config.toml": b'# The key of the site.\ntitle = "Blog"\n',
        "workspace/app/.env.example": b"PASSWORD=",
        "workspace/photo.bin": b"\xff\xd8",
        "workspace/site.zip": zipped("Nothing to hide."),
        "workspace/cut.gz": gzip.compress(b"Nothing to hide.")[:-9],
    }
    for name, data in (secret_files | kept_files).items():
        (command.home / name).parent.mkdir(parents=True, exist_ok=True)
        (command.home / name).write_bytes(data)
    command("backup", whole := command.home / "whole.tgz", "--with-secrets")
    assert (secret_files | kept_files).items() <= files(whole).items() and whole.stat().st_mode & 0o777 == 0o600
    assert b"Stop every process" in files(whole)["RESTORE.txt"]

    told = command("backup", tmp_path / "b.tgz").stderr
    kept = files(tmp_path / "b.tgz")
    assert set(kept) == {"state.db", "config.toml", "RESTORE.txt", *kept_files}
    assert not [name for name, data in kept.items() if b"hush" in data or KEY.encode() in data]
    assert kept["memories/MEMORY.md"] == b"Search with [secret hidden]. Tea, no milk."
    assert all(kept[name] == data for name, data in kept_files.items() if name.startswith("workspace"))
    assert all(
        name in told for name in (".env held SEARCH_TOKEN", "workspace/dump.bin", "whole.tgz", "memories/MEMORY.md")
    )


def test_a_secret_that_was_said_before_it_was_configured_is_sealed_in_the_backup(command, provider, tmp_path):
    provider.script(say("Noted."))
    command.turn("Use quokkaquokka from now on.")
    (command.home / ".env").write_text("DB_PASSWORD=quokkaquokka")
    command("backup", tmp_path / "b.tgz")
    assert b"okkaquokka" not in files(tmp_path / "b.tgz")["state.db"]
    (restore(command, tmp_path / "b.tgz") / "config.toml").write_text(provider.config() + UNGUARDED)
    assert [turn["input"] for turn in command.json("turns", "list")] == ["Use [secret hidden] from now on."]


def test_a_password_that_spells_a_stored_field_loses_no_field_in_a_backup(command, provider, tmp_path):
    command.json("cron", "add", "every 1h", "Report.", "--workspace", command.workspace)
    (command.home / ".env").write_text("DB_PASSWORD=workspace")
    command("backup", tmp_path / "b.tgz")
    (restore(command, tmp_path / "b.tgz") / "config.toml").write_text(provider.config() + UNGUARDED)
    (job,) = command.json("cron", "list")
    assert job["workspace"] == str(command.workspace.with_name("[secret hidden]"))


def test_a_secret_in_a_damaged_row_is_masked_in_the_backup(command, provider, tmp_path):
    provider.script(say("Noted."))
    command.turn("Use quokkaquokka from now on.")
    with contextlib.closing(apsw.Connection(str(command.home / "state.db"))) as connection:
        connection.execute("INSERT INTO happenings (owner, body) VALUES ('gone', '{cut short: quokkaquokka')")
    (command.home / ".env").write_text("DB_PASSWORD=quokkaquokka")
    command("backup", tmp_path / "b.tgz")
    assert b"okkaquokka" not in files(tmp_path / "b.tgz")["state.db"]


def test_what_is_taken_out_of_the_settings_is_sealed_in_the_store_too(command, provider, tmp_path):
    provider.script(say("The server says hush-only-words, in production."))
    command.turn()
    command.configure('[mcp.notes]\ncommand = "x"\nenv = { NOTION = "hush-only-words", STAGE = "production" }')
    command("backup", tmp_path / "b.tgz")
    store = files(tmp_path / "b.tgz")["state.db"]
    assert b"only-words" not in store and b"in production" in store


def test_a_backup_overwrites_nothing_and_names_a_missing_folder_or_an_empty_home(command, tmp_path):
    (command.workspace / "mine").write_text("precious")
    assert [command("backup", name).returncode for name in ("mine", "absent/b.tgz")] == [2, 2]
    command.environment["TURNKEEPER_HOME"] = str(tmp_path / "mistyped")
    assert "nothing to back up" in command("backup").stderr
    assert [path.read_text() for path in command.workspace.iterdir()] == ["precious"]


@pytest.mark.parametrize("table", ['[store]\nurl = "${UNSET}"', '[store\nurl = "${URL}"'])
def test_a_backup_is_refused_if_it_is_unknown_which_store_is_in_use(command, table):
    command.configure(table)
    done = command("backup")
    assert done.returncode == 2 and "[store]" in done.stderr and not any(command.workspace.iterdir())


def test_settings_that_are_no_toml_are_left_out(command, tmp_path):
    command.configure('[model\napi_key = "hush-hush"')
    assert "config.toml" in command("backup", tmp_path / "b.tgz").stderr
    assert set(files(tmp_path / "b.tgz")) == {"state.db", "RESTORE.txt"}


def ask(store, query):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        return connection.execute(query).fetchone()[0]


def test_an_earlier_releases_store_is_not_migrated_and_its_backup_is_a_way_back(command, tmp_path):
    earlier = ROOT / "tests/release/format-4.db.gz"
    (live := command.home / "state.db").write_bytes(gzip.decompress(earlier.read_bytes()))
    assert "rename state.db.format-4 to state.db" in command("backup", tmp_path / "b.tgz").stderr
    home = restore(command, tmp_path / "b.tgz")
    stores = live, home / "state.db.format-4", home / "state.db"
    assert [ask(store, "PRAGMA user_version") == 4 for store in stores] == [True, True, False]
    assert len({ask(store, "SELECT count(*) FROM turns") for store in stores}) == 1
    assert ask(home / "state.db", "SELECT count(*) FROM backups") == 1
