"""The standard turn on each runtime, with tracing off and defaults otherwise. Each runs in a process of its own.

`python -m bench.contestants NAME URL`, in a folder with the files. It runs one turn. Then each line of input,
`TURNS WIDTH SESSION`, is run and answered with a line of JSON.
"""

import asyncio
import contextlib
import itertools
import json
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from bench.model import ANSWER, PROMPT

Turn = Callable[[str], Awaitable[str]]  # from a session's name to the answer


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def bare(url: str) -> AsyncIterator[Turn]:
    """It stores nothing."""
    import aiohttp

    transcripts: dict[str, list[Any]] = {}

    async def turn(session: str) -> str:
        messages = transcripts.setdefault(session, []) if session.startswith("long") else []
        messages.append({"role": "user", "content": PROMPT})
        while True:
            async with http.post(
                f"{url}/chat/completions", json={"model": "m", "stream": True, "messages": messages}
            ) as reply:
                deltas = [
                    json.loads(line[6:])["choices"][0]["delta"]
                    async for line in reply.content
                    if line.startswith(b"data: {")
                ]
            text = "".join(delta.get("content", "") for delta in deltas)
            calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
            messages.append({"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {}))
            if not calls:
                return text
            for call in calls:
                content = read_file(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})

    async with aiohttp.ClientSession() as http:
        yield turn


async def turnkeeper(url: str) -> AsyncIterator[Turn]:
    """The home's settings name the model."""
    from turnkeeper import Agent, Runtime

    async def turn(session: str) -> str:
        answer = (await runtime.run(PROMPT, session=session)).answer
        return answer.text if answer else ""

    async with Runtime(Agent(tools=["read_file"])) as runtime:
        yield turn


async def openai_agents(url: str) -> AsyncIterator[Turn]:
    import agents
    import openai

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=url, api_key="none"))
    agent = agents.Agent("bench", model=model, tools=[agents.function_tool(read_file)])

    async def turn(session: str) -> str:
        with contextlib.closing(agents.SQLiteSession(session, "agents.db")) as stored:
            result = agents.Runner.run_streamed(agent, PROMPT, session=stored)
            async for _ in result.stream_events():
                pass
        return str(result.final_output)

    yield turn


async def pydantic_ai(url: str) -> AsyncIterator[Turn]:
    """It stores nothing."""
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(url, "none")), tools=[read_file])
    transcripts: dict[str, Any] = {}

    async def turn(session: str) -> str:
        async with agent.run_stream(PROMPT, message_history=transcripts.get(session)) as result:
            text = await result.get_output()
        if session.startswith("long"):
            transcripts[session] = result.all_messages()
        return str(text)

    yield turn


async def langgraph(url: str) -> AsyncIterator[Turn]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def turn(session: str) -> str:
        state = await agent.ainvoke({"messages": [("user", PROMPT)]}, {"configurable": {"thread_id": session}})
        return str(state["messages"][-1].content)

    async with AsyncSqliteSaver.from_conn_string("langgraph.db") as saver:
        model = ChatOpenAI(model="m", base_url=url, api_key=lambda: "none", streaming=True)
        agent = create_agent(model, [read_file], checkpointer=saver)
        yield turn


async def measure(turn: Turn, turns: int, width: int, session: str) -> dict[str, Any]:
    """A session whose name begins with `long` goes on. Any other name begins one for each turn."""
    numbers, latencies = itertools.count(), []

    async def work() -> None:
        while (n := next(numbers)) < turns:
            began = time.perf_counter()
            assert (await turn(session if session.startswith("long") else f"{session}-{n}")).strip() == ANSWER
            latencies.append(time.perf_counter() - began)

    cpu, wall = time.process_time(), time.perf_counter()
    await asyncio.gather(*(work() for _ in range(width)))
    return {
        "cpu": (time.process_time() - cpu) / turns,
        "rate": turns / (time.perf_counter() - wall),
        "latencies": latencies,
    }


async def main(name: str, url: str) -> None:
    async with contextlib.asynccontextmanager(globals()[name])(url) as turn:
        await measure(turn, 1, 1, f"first-{time.time()}")
        for line in sys.stdin:
            turns, width, session = line.split()
            print(json.dumps(await measure(turn, int(turns), int(width), session)), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
