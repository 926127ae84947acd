"""A small Hermes home, written by hand in the forms that Hermes 0.19 uses."""

import json
import sqlite3

TELEGRAM = "TELEGRAM_BOT_TOKEN=123456:" + "t" * 35 + "\n"
FAMILY = TELEGRAM + "TELEGRAM_ALLOWED_USERS=42,43\nTELEGRAM_HOME_CHANNEL=42\n"
MARCH = 1_710_000_000  # 2024-03-09
_TABLES = {
    "sessions": "id, source, user_id, chat_id, chat_type, parent_session_id, started_at, end_reason, title",
    "messages": "session_id, role, content, tool_call_id, tool_calls, timestamp, active DEFAULT 1, compacted",
    "tasks": "id, title, body, assignee, status, created_at, result, session_id",
    "kanban_notify_subs": "task_id, platform, chat_id",
    "task_links": "parent_id, child_id",
    "task_comments": "task_id, author, body, created_at",
}


class HermesHome:
    def __init__(self, command):
        self._command, self.path = command, command.home.with_name(".hermes")
        self._databases = {}

    def write(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def jobs(self, **jobs):
        daily = {"prompt": "Work.", "schedule": {"kind": "cron", "expr": "0 9 * * *"}}
        self.write("cron/jobs.json", {"jobs": [daily | {"id": name, "name": name} | job for name, job in jobs.items()]})

    def insert(self, table, **row):
        """The connection stays open, so the row is only in the write-ahead log."""
        file = "kanban.db" if table.startswith(("task", "kanban")) else "state.db"
        if file not in self._databases:
            self.path.mkdir(exist_ok=True)
            self._databases[file] = sqlite3.connect(self.path / file, isolation_level=None)
            self._databases[file].executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
        self._databases[file].execute(f"CREATE TABLE IF NOT EXISTS {table} ({_TABLES[table]})")
        query = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self._databases[file].execute(query, list(row.values()))

    def session(self, name, *messages, at=MARCH, **columns):
        self.insert("sessions", **{"id": name, "source": "cli", "started_at": at} | columns)
        self.say(name, *messages, at=at)

    def say(self, session, *messages, at=MARCH):
        """A text is the user's or the assistant's by turns, and a dictionary is a row."""
        for place, message in enumerate(messages):
            row = (
                {"role": ("user", "assistant")[place % 2], "content": message} if isinstance(message, str) else message
            )
            self.insert("messages", session_id=session, timestamp=at + place, **row)

    def imported(self, *flags):
        """The table's lines, by their names."""
        return {line["name"]: line for line in self._command.json("import", "hermes", *flags)}

    def close(self):
        for database in self._databases.values():
            database.close()


def asks(*ids, arguments='{"command": "ls"}'):
    calls = [{"id": one, "function": {"name": "terminal", "arguments": arguments}} for one in ids]
    return {"role": "assistant", "tool_calls": json.dumps(calls)}


def result(call, text):
    return {"role": "tool", "tool_call_id": call, "content": text}


def offered(request):
    return {tool["function"]["name"] for tool in request.body.get("tools", ())}
