"""How often `session_search` finds the evidence for a question, beside plain BM25 with stemming.

`python -m bench.recall [FILE]` takes LoCoMo's `locomo10.json`. With no file it uses generated conversations.
"""

import asyncio
import math
import re
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import Stemmer

from bench import conversations
from bench.conversations import Conversation
from turnkeeper import Agent, Runtime
from turnkeeper.core.entries import TurnOptions
from turnkeeper.features.memory.search import session_search
from turnkeeper.testing import ScriptedModel
from turnkeeper.tools.protocol import Context

K1, B = 1.2, 0.75


def plain_bm25(texts: list[str]) -> Callable[[str], list[int]]:
    stemmer = Stemmer.Stemmer("english")

    def stems(text: str) -> Counter[str]:
        return Counter(stemmer.stemWords(re.findall(r"\w+", text.lower())))

    documents = list(map(stems, texts))
    holding, usual = Counter(term for one in documents for term in one), statistics.mean(map(Counter.total, documents))
    rarity = {term: math.log(1 + (len(texts) - count + 0.5) / (count + 0.5)) for term, count in holding.items()}
    damping = [K1 * (1 - B + B * one.total() / usual) for one in documents]

    def ranked(query: str) -> list[int]:
        terms = stems(query).keys()
        scores = [
            sum(rarity[term] * one[term] / (one[term] + more) for term in terms & one.keys())
            for one, more in zip(documents, damping, strict=True)
        ]
        return sorted(range(len(texts)), key=scores.__getitem__, reverse=True)

    return ranked


async def measure(conversation: Conversation, home: Path, found: dict[str, list[bool]]) -> None:
    """The question is the query, word for word. It counts as found if any of its evidence is."""
    baseline = plain_bm25([f"{message} {answer}" for _, message, answer in conversation.turns])
    async with Runtime(Agent(ScriptedModel(*(answer for *_, answer in conversation.turns))), home=home) as runtime:
        ids = [(await runtime.run(message, session=session)).id for session, message, _ in conversation.turns]
        tool, context = session_search(runtime._service.engine), Context(home, "s", "t", "c", options=TurnOptions())
        for question in conversation.questions:
            shown = (await tool.prepare({"query": question.text}, context).run()).text
            ours = [ids.index(turn) for turn in re.findall(r"turn (t_\w+)\]", shown)]
            for name, turns in {"plain BM25": baseline(question.text), "session_search": ours}.items():
                for most in (5, 10):
                    found[f"{name}, in the first {most}"].append(any(n in turns[:most] for n, _ in question.evidence))
            is_shown = any(n in ours and " ".join(words.split()) in shown for n, words in question.evidence)
            found["session_search, and whole in a snippet"].append(is_shown)


async def main() -> None:
    found = defaultdict[str, list[bool]](list)
    for conversation in conversations.read(Path(sys.argv[1])) if sys.argv[1:] else conversations.generated():
        with tempfile.TemporaryDirectory(prefix="turnkeeper-bench-") as home:
            await measure(conversation, Path(home), found)
    for name, results in found.items():
        print(f"{statistics.mean(results):6.1%} of {len(results):,} questions: {name}")


if __name__ == "__main__":
    asyncio.run(main())
