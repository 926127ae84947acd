"""Long conversations with questions about them: read from a file in LoCoMo's format, or generated."""

import itertools
import json
import random
import re
from pathlib import Path
from typing import Any, NamedTuple


class Question(NamedTuple):
    text: str
    evidence: list[tuple[int, str]]  # each turn that holds a part of the answer, with the words that do


class Conversation(NamedTuple):
    turns: list[tuple[str, str, str]]  # session, message and answer
    questions: list[Question]


def read(file: Path) -> list[Conversation]:
    return list(map(_conversation, json.loads(file.read_text())))


def _conversation(sample: dict[str, Any]) -> Conversation:
    """Two utterances make a turn. Questions of category 5 have no answer, and are left out."""
    turns, places = [], {}
    for session, said in sample["conversation"].items():
        for start in range(0, len(said), 2) if re.fullmatch(r"session_\d+", session) else ():
            pair = said[start : start + 2]
            places |= {one["dia_id"]: (len(turns), one["text"]) for one in pair}
            message, answer, *_ = [f"{one['speaker']}: {one['text']}" for one in pair] + ["Bye."]
            turns.append((session, message, answer))
    asked = [one for one in sample["qa"] if one["category"] != 5]
    questions = [Question(one["question"], [places[at] for at in one["evidence"] if at in places]) for one in asked]
    return Conversation(turns, [question for question in questions if question.evidence])


# Each verb as it is told, as it is asked for, and as another word for it that the conversation never uses.
_VERBS = """painted:paint:decorate bought:buy:purchase repaired:repair:mend borrowed:borrow:hire sold:sell:auction
    found:find:discover cleaned:clean:wash ordered:order:request lost:lose:misplace donated:donate:contribute"""
_THINGS = """kayak violin lamp bicycle tent camera quilt piano ladder kettle atlas telescope wardrobe guitar sledge
    mirror drum clock rug printer saddle vase easel canoe helmet"""
_KINDS = "old red tiny wooden antique striped heavy foldable Italian second-hand"
_PLACES = "market harbour library attic festival school garage museum village station"
_PEOPLE = "sister uncle neighbour coach cousin landlord dentist colleague"
_SMALL_TALK = (
    "How is your {person} doing these days?",
    "I keep thinking about what you said about the {thing}.",
    "When did you last go to the {place}? It was so busy when I was there.",
    "That is great to hear, and I am really happy for you!",
    "Did you ever want to {ask} something like that?",
    "My {person} says that {kind} things are the best.",
    "It has been a long week, but we are all doing well.",
    "What would you do with a {thing}, if you had the room for it?",
)
_QUESTIONS = (
    "When did {name} {ask} the {kind} {thing}?",
    "What did {name} {ask} at the {place}?",
    "Where did {name} {other} a {thing}?",
    "Which {thing}s did {name} {ask} with a {person}?",
    "Who was with {name} at the {place} to {other} something {kind}?",
)


def generated() -> list[Conversation]:
    """Ten of 300 turns each. Facts are told once, amid small talk in the same words, and asked for in other forms."""
    chance = random.Random(1)

    def draw() -> dict[str, str]:
        words = {"thing": _THINGS, "kind": _KINDS, "place": _PLACES, "person": _PEOPLE}
        verb = dict(zip(("told", "ask", "other"), chance.choice(_VERBS.split()).split(":"), strict=True))
        return verb | {part: chance.choice(choices.split()) for part, choices in words.items()}

    def conversation() -> Conversation:
        turns, questions = [], []
        for n in range(300):
            texts = []
            for name in ("Ada", "Bo"):
                count = 60 if chance.random() < 0.03 else chance.randint(1, 4)
                sentences = [chance.choice(_SMALL_TALK).format(**draw()) for _ in range(count)]
                if chance.random() < 0.25:
                    fact = "I {told} the {kind} {thing} at the {place} with my {person}.".format(**(parts := draw()))
                    sentences.insert(chance.randint(0, count), fact)
                    questions.append(Question(chance.choice(_QUESTIONS).format(name=name, **parts), [(n, fact)]))
                texts.append(" ".join(itertools.chain([f"{name}:"], sentences)))
            turns.append((f"session_{n // 12}", texts[0], texts[1]))
        return Conversation(turns, questions)

    return [conversation() for _ in range(10)]
