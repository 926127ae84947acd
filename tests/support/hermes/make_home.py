"""Fills ~/.hermes through Hermes Agent's own code. Run it with Hermes' Python, and with no network.

Everything in the home is invented. Its model's address is left as `http://model.invalid/v1`, for a test to replace.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOME = Path.home() / ".hermes"
KEY = "made-up-cellar-key-5521"
replies = []


class Model(BaseHTTPRequestHandler):
    """Agents stream, and get the next of `replies`. Titles and summaries do not."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_an_agent = bool(request.get("tools"))
        message = {"role": "assistant"} | (replies.pop(0) if is_an_agent else {"content": "Notes on the hives"})
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        answer = {"id": "r", "created": 1, "model": "m", "choices": [choice | {"message": message, "delta": message}]}
        body = f"data: {json.dumps(answer)}\n\ndata: [DONE]\n\n" if request.get("stream") else json.dumps(answer)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": os.urandom(6).hex(), "type": "function", "function": function}]}


def configure(url):
    from gateway.pairing import PairingStore
    from hermes_cli import config
    from hermes_cli.main import _save_custom_provider
    from hermes_cli.skills_config import save_disabled_skills
    from hermes_cli.tools_config import _save_platform_tools
    from tools.skills_sync import sync_skills

    config.ensure_hermes_home()
    settings = config.load_config()
    settings["model"] = {"provider": "custom", "default": "cellar-7", "base_url": url, "api_key": KEY}
    settings["approvals"]["deny"] = ["git push*"]
    config.save_config(settings)
    _save_custom_provider(url, KEY, "cellar-7", context_length=96_000, name="Cellar")
    variables = {"TELEGRAM_BOT_TOKEN": "123456:" + "m" * 35, "TELEGRAM_ALLOWED_USERS": "501"}
    variables |= {"TELEGRAM_HOME_CHANNEL": "501", "TAVILY_API_KEY": "tvly-madeup0000000000000007"}
    for name, value in (variables | {"SCALE_TOKEN": "made-up-scale-token"}).items():
        config.save_env_value(name, value)
    sync_skills(quiet=True)
    save_disabled_skills(config.load_config(), {"arxiv"})
    _save_platform_tools(config.load_config(), "telegram", {"web", "cronjob", "session_search"})
    pairing = PairingStore()
    pairing.approve_code("telegram", pairing.generate_code("telegram", "502", "Tomas"))


def make_a_skill_in_the_terminal():
    text = "---\nname: scale\ndescription: Weighs a hive.\nrequired_environment_variables: [SCALE_TOKEN]\n---\n"
    text += "Run `sh ${HERMES_SKILL_DIR}/scripts/weigh.sh`.\n"
    script = 'echo "41 kg, read with ${#SCALE_TOKEN} letters"\n'
    replies.append(call("skill_manage", action="create", name="scale", category="bees", content=text))
    replies.append(
        call("skill_manage", action="write_file", name="scale", file_path="scripts/weigh.sh", file_content=script)
    )
    replies.append({"content": "The weighing is a skill now."})
    hermes = [sys.executable, "-m", "hermes_cli.main"]  # The `hermes` script breaks if its environment has been moved.
    subprocess.run([*hermes, "chat", "-Q", "-q", "Remember how we weigh a hive."], check=True, stdin=subprocess.DEVNULL)


def converse(url):
    from hermes_state import SessionDB
    from run_agent import AIAgent

    db = SessionDB()

    def agent(session, **more):
        where = {"base_url": url, "api_key": KEY, "provider": "custom", "model": "cellar-7"}
        return AIAgent(**where, session_id=session, session_db=db, quiet_mode=True, enabled_toolsets=["todo"], **more)

    def tell(one, text, answer, history=None):
        replies.append({"content": answer})
        return one.run_conversation(text, conversation_history=history)["messages"]

    keeper, history = agent("inspections", platform="cli"), None
    for number in range(1, 21):
        answer = f"Hive {number} is calm. " + "Its frames are full. " * 300
        history = tell(keeper, f"Inspect hive {number}.", answer, history)
    history, _ = keeper._compress_context(history, None, force=True)
    history = tell(keeper, "Which queen is marked?", "The one with the turquoise dot.", history)
    tell(keeper, "Order a flamethrower.", "Ordered.", history)
    db.rewind_to_message(keeper.session_id, db.get_messages(keeper.session_id)[-2]["id"])
    db.set_session_title(keeper.session_id, "Spring inspections")

    db.create_session("tomas", "telegram", user_id="502", chat_id="502", chat_type="dm")
    tell(agent("tomas", platform="telegram", user_id="502"), "I bought Mum an accordion.", "Your secret is safe.")


def schedule():
    from cron.jobs import create_job

    (HOME / "scripts").mkdir(exist_ok=True)
    (HOME / "scripts/frost.py").write_text("print('Frost at', 2 + 3)\n")
    (HOME / "scripts/wind.sh").write_text("cat wind.txt\n")
    (HOME / "scripts/wind.txt").write_text("A gale from the north\n")
    frost = create_job(None, "every 2h", name="frost", script="frost.py", no_agent=True)
    create_job(
        "Advise on the frost.",
        "30 6 * * *",
        name="advice",
        context_from=frost["id"],
        script="wind.sh",
        enabled_toolsets=["web"],
    )
    origin = {"platform": "telegram", "chat_id": "502", "user_id": "502"}
    create_job("Remind me to practise.", "0 17 * * *", name="practice", origin=origin, deliver="origin")


def plan():
    from hermes_cli import kanban_db

    board = kanban_db.connect()
    jars = kanban_db.create_task(board, title="Count the jars")
    kanban_db.complete_task(board, jars, result="There are 64 jars.")
    labels = kanban_db.create_task(board, title="Print the labels", parents=[jars])
    kanban_db.add_comment(board, labels, "maren", "Use the yellow paper.")
    kanban_db.create_board("market")
    kanban_db.create_task(kanban_db.connect(board="market"), title="Rent a stall")


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    configure(url)
    make_a_skill_in_the_terminal()
    converse(url)
    schedule()
    plan()
    settings = HOME / "config.yaml"
    settings.write_text(settings.read_text().replace(url, "http://model.invalid/v1"))
    os._exit(0)  # The databases stay open, so their latest rows are only in the write-ahead logs.


if __name__ == "__main__":
    main()
