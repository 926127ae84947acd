"""An MCP server over stdio, without the SDK so that it starts at once. Its argument is a way to misbehave.

Every message that it gets is appended to `heard`, in the current folder.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

QUIRK = sys.argv[1] if len(sys.argv) > 1 else ""
READS = {"annotations": {"readOnlyHint": True}}
TOOLS = [
    {"name": "give", "description": "Gives the result that it is told to."},
    {"name": "environment"},
    {"name": "crash", "annotations": {"idempotentHint": True}},
    {"name": "crash-once", **READS},
    {"name": "ignore"},
    {"name": "freeze"},
    {"name": "spawn"},
    {"name": "refuse"},
    {"name": "swap"},
    {"name": "a.b"},
    {"name": "a/b"},
    {"name": "é" + "long" * 30},
    *(json.loads(Path("more.json").read_text()) if Path("more.json").exists() else ()),
]
NEWEST = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"} if QUIRK == "newest" else {}
subscription = {}


def notify(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}), flush=True)


def swap():
    TOOLS[TOOLS.index({"name": "swap"})] = {"name": "swapped"}
    if subscription or not NEWEST:
        notify("tools/list_changed", _meta=subscription)


def call(name, arguments):
    match name:
        case "give":
            return {"result": json.loads(arguments["result"])}
        case "refuse":
            return {"error": {"code": -32602, "message": "The city is missing."}}
        case "ignore":
            return None
        case "freeze":
            time.sleep(600)
        case "crash":
            sys.exit("Out of \x1b[31mluck")
        case "crash-once" if not Path("crashed").exists():
            Path("crashed").touch()
            sys.exit(1)
        case "spawn":
            Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
            time.sleep(600)
        case "swap":
            swap()
        case "environment":
            Path("environment").write_text(json.dumps(dict(os.environ)))
    padding = {"padding": "x" * int(QUIRK)} if QUIRK.isdigit() else {}
    return {"result": {"content": [{"type": "text", "text": f"{name} ran"}], **padding, **NEWEST}}


def answer(id, method, params):
    if method == "initialize" and not NEWEST:
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}}
        return {"result": {"protocolVersion": "2025-03-26", **about}}
    if method == "server/discover" and NEWEST:
        capabilities = {"tools": {"listChanged": True}}
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, **NEWEST}}
    if method == "subscriptions/listen":
        subscription["io.modelcontextprotocol/subscriptionId"] = id
        return notify("subscriptions/acknowledged", notifications=params["notifications"], _meta=subscription)
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 4)} if start + 4 < len(TOOLS) or QUIRK == "endless" else {}
        page = [{"inputSchema": {"type": "object"}, **tool} for tool in TOOLS[start : start + 4]]
        return {"result": {"tools": page, **more, **NEWEST}}
    if method == "tools/call" and QUIRK == "abrupt":  # Its last message lacks a line break.
        print(json.dumps({"jsonrpc": "2.0", "id": id, **call(params["name"], params["arguments"])}), end="")
        sys.exit()
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": "Method not found"}}


if " then " in QUIRK:  # one way for its first start, and another for the later ones
    mark, (first, later) = Path(QUIRK), QUIRK.split(" then ")
    QUIRK = later if mark.exists() else first
    mark.touch()
if QUIRK == "broken":
    sys.exit("No token was given")
if QUIRK in ("parent", "stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600'], process_group=0).pid}")
print("Listening on stdio", flush=True)
print('{"level": "info", "msg": "JSON that is no message"}', flush=True)
print("\x1b]0;title\x07 started with", os.environ.get("SERVICE_TOKEN"), file=sys.stderr, flush=True)
for line in sys.stdin:
    with Path("heard").open("a") as heard:
        heard.write(line)
    message = json.loads(line)
    if "id" not in message or QUIRK == "mute":
        continue
    if reply := answer(message["id"], message["method"], message.get("params", {})):
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
        if QUIRK == "deaf" and message["method"] == "tools/list" and "nextCursor" not in reply["result"]:
            time.sleep(600)
Path("left").touch()
if QUIRK == "stubborn":
    time.sleep(600)
