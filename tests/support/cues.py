"""Lines for a ScriptedModel that let a test say when the model answers."""

import asyncio


class Held:
    """Waits for `release`, then gives its line. `reached` returns once another request is waiting here."""

    def __init__(self, line="Held."):
        self._line, self._gate, self._arrivals = line, asyncio.Event(), asyncio.Semaphore(0)

    async def __call__(self, request):
        self._arrivals.release()
        await self._gate.wait()
        return self._line(request) if callable(self._line) else self._line

    async def reached(self):
        await self._arrivals.acquire()

    def release(self):
        self._gate.set()


def echo(request):
    return f"Echo {request.messages[-1].text}"


def in_doubt(call):
    """A command that times out, and its repeat, which can be approved only for this once."""
    return [call("terminal", command="echo slow >> marks; sleep 30", timeout=1)] * 2


def said(request):
    return [message.text for message in request.messages]
