"""The tool that finds other tools, where there are too many to declare in a request."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from turnkeeper.core.text import one_line
from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool

_MOST_SCHEMAS = 5
_MOST_OTHERS = 30
_NAME_WEIGHT = 3
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+"  # slow to compile, so not at import


class _Search(Struct, frozen=True):
    query: Annotated[str, Meta(description="A few keywords, or tools' exact names. Empty lists every name.")] = ""


def declaration(tool: Tool) -> bytes:
    """The JSON that declares a tool to a model."""
    return msgspec.json.encode({"name": tool.name, "description": tool.description, "parameters": tool.parameters})


def tool_search(name: str, tools: Sequence[Tool], sources: Sequence[str], dispatcher: str) -> Tool:
    """Make the search tool. Its description names no tool or count, so the prompt cache survives their changes."""
    description = (
        f"Search the many more tools that you have{', from ' if sources else ''}{', '.join(sources)}. "
        f"Gives the best matches with their parameters; call one with {dispatcher}. "
        "Search before you conclude that you lack a tool."
    )
    index = _Index(tools)

    def prepare(search: _Search, context: Context) -> Prepared:
        async def run() -> Output:
            if found := index.ranked(search.query):
                return Output(_matches(found, dispatcher, context.output_cap))
            lead = "No tool matches. " if search.query.strip() else ""
            return Output(_names(f"{lead}Search by name for the parameters of:", tools, context.output_cap))

        return Prepared(run)

    return define(name, description, _Search, prepare, repeatable=True)


class _Index:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    @functools.cached_property
    def _weights(self) -> dict[str, dict[int, float]]:
        """For each word, its weight in each tool that has it, by the tool's position."""
        weights: dict[str, dict[int, float]] = {}
        for position, tool in enumerate(self._tools):
            about = " ".join((tool.description, *tool.parameters.get("properties", ())))
            words = dict.fromkeys(_words(about), 1) | dict.fromkeys(_words(tool.name), _NAME_WEIGHT)
            for word, weight in words.items():
                weights.setdefault(word, {})[position] = weight
        return weights

    def ranked(self, query: str) -> list[Tool]:
        """Tools that the query names; otherwise those that share its words, where a rare word counts for more."""
        names = set(re.findall(r"[\w-]+", query))
        if named := [tool for tool in self._tools if tool.name in names]:
            return named
        scores: dict[int, float] = {}
        for word in sorted(_words(query)):
            hits = self._weights_of(word)
            for position, weight in hits.items():
                scores[position] = scores.get(position, 0) + weight * math.log(1 + len(self._tools) / len(hits))
        best = sorted(scores, key=lambda position: (-scores[position], len(self._tools[position].name), position))
        return [self._tools[position] for position in best]

    def _weights_of(self, word: str) -> dict[int, float]:
        """Weigh `word` in each tool, by position. A prefix match counts half, so that "invoices" finds "invoice"."""
        hits: dict[int, float] = {}
        for other, weights in self._weights.items():
            if min(len(word), len(other)) > 2 and (other.startswith(word) or word.startswith(other)):
                hits |= {position: max(weight / 2, hits.get(position, 0)) for position, weight in weights.items()}
        exact = self._weights.get(word, {})
        return hits | {position: max(weight, hits.get(position, 0)) for position, weight in exact.items()}


def _words(text: str) -> set[str]:
    return set(re.findall(_WORD, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()))


def _matches(found: Sequence[Tool], dispatcher: str, cap: int) -> str:
    """Show whole schemas while they fit in `cap` bytes, then only names. The best match always has its schema."""
    text, shown = f"Call these with {dispatcher}:".encode(), 0
    for tool in found[:_MOST_SCHEMAS]:
        longer = text + b"\n" + declaration(tool)
        if len(longer) > cap * 0.9:
            if shown:
                break
            longer = text + b"\n" + declaration(_abridged(tool))
        text, shown = longer, shown + 1
    others = found[shown : shown + _MOST_OTHERS]
    return text.decode() + (_names("\nOther matches:", others, cap - len(text)) if others else "")


def _abridged(tool: Tool) -> Tool:
    """The tool with a short description and no parameter descriptions, for a result that has little room."""

    def bare(value: object) -> object:
        if isinstance(value, dict):
            return {key: bare(item) for key, item in value.items() if key != "description" or isinstance(item, dict)}
        return list(map(bare, value)) if isinstance(value, list) else value

    return msgspec.structs.replace(tool, description=one_line(tool.description, 300), parameters=bare(tool.parameters))


def _names(lead: str, tools: Sequence[Tool], cap: int) -> str:
    text = lead
    for position, tool in enumerate(tools):
        if len(text) + len(tool.name) + 40 > cap:
            return f"{text} and {len(tools) - position} more."
        text += f" {tool.name}"
    return text
