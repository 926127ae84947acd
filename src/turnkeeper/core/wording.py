"""Heuristics that classify a reply by its wording, and a file by its name."""

import re

_LONGEST_ACKNOWLEDGEMENT = 200
_COURTESIES = "sure|ok|okay|alright|all right|got it|of course|certainly|understood|absolutely|on it|no problem"
_LEADS = "first|now"
_SPEAKERS = "let me|let's|i'll|i will|i'm going to|i am going to"
_OPENINGS = tuple(f"{_COURTESIES}|{_LEADS}|{_SPEAKERS}".split("|"))
_WORK = (
    "check|look|take a(?: quick| closer)? look|have a look|inspect|examine|investigate|read|search|run|open|fetch|scan"
    "|review|explore|dig|find|grep|list|verify|test|analy[sz]e|see (?:what|if|whether)|get (?:started|right on)"
)
_PROMISE = (
    rf"(?:(?:{_COURTESIES})\W+)*(?:(?:{_LEADS}),? )?(?:{_SPEAKERS}) "
    rf"(?:(?:first|now|just|quickly|go ahead and|start by|begin by) )*(?:{_WORK})(?:\w?ing)?\b"
    r"(?P<rest>(?:[^.!?:;\n]|\.(?=\w))*)[.!:\u2026]*"
)
# A sentence that contains one of these is an offer, a plan or an answer, and not a promise to start work now.
_NOT_NOW = (
    r"\b(?:if you|when|once|after|later|tomorrow|tonight|next|every|again|but|because|for you to)\b|[,\u2014\u2013]| - "
)
_DOING = "check|look|read|search|runn|open|fetch|sav|not|updat|writ|add|stor|remember|creat|fix|try|list|sett|work"
_NARRATION = (
    rf"(?:(?:{_COURTESIES}|good|great|perfect|thanks|noted|one moment|just a moment|done)\b\W*)*"
    r"(?:$|step \d|(?:first|now|next),? (?:the|for|to)\b|(?:(?:but |and )?(?:first|now|next|then|so|finally),? )*"
    r"(?:(?:let me|i'll|i will|i'm going to|i am going to|i need to|i should|i'd better|time to)\b(?! know)"
    rf"|let's (?:{_WORK}|see|start|try|fix|save|write|add|update)\b"
    rf"|(?:i'm |i am )?(?:now |also )?(?:{_DOING})ing\b(?!.*\b(?:is|are|will|can|helps|makes|takes|costs)\b)))"
    r"|\D*(?:,| and| so| which) (?:now )?(?:let me|i'll|i will) (?!know)\D*$"
)
_SIGN_OFF = (
    r"(?:^\W*|\bi(?:'ve| have|'ll| will)? |^(?:it|that|this|everything)(?:'s| is| has been) )(?:also |now |just )?"
    r"(?:saved|noted|written|wrote|stored|recorded|remember|added (?:it|that|this|them))\b"
    r"|\b(?:let me know|feel free|anything else|would you like|if you(?:'d| would)? (?:like|need|want)|happy to help)"
)
_SILENCES = {"[silent]", "silent", "no_reply", "no reply"}
_PROSE = ("md", "markdown", "mdx", "rst", "txt", "text", "adoc", "org", "tex", "bib", "rtf", "log", "srt", "vtt", "eml")
_DATA = ("csv", "tsv", "json", "jsonl", "ndjson", "xml", "yaml", "yml", "toml", "ini", "svg", "ics")
_UNMARKED_CODE = frozenset({"makefile", "dockerfile", "justfile", "rakefile", "gemfile", "jenkinsfile", "vagrantfile"})


def _plain(text: str) -> str:
    return text.strip().lower().replace("\u2019", "'")


def may_become_acknowledgement(beginning: str) -> bool:
    """Whether a reply that begins like this can still turn out to be a mere acknowledgement."""
    if len(beginning) > _LONGEST_ACKNOWLEDGEMENT:
        return False
    plain = _plain(beginning)
    return plain.startswith(_OPENINGS) or any(opening.startswith(plain) for opening in _OPENINGS)


def is_acknowledgement(text: str) -> bool:
    """Whether the text is one short English sentence that promises work but gives no result."""
    if not may_become_acknowledgement(text):
        return False
    promise = re.fullmatch(_PROMISE, _plain(text))
    return promise is not None and not re.search(_NOT_NOW, promise["rest"])


def sentences(text: str) -> list[str]:
    parts = re.split(r"(?<=[.!?]) |(?<=[\u3002\uff01\uff1f])|\n", text)
    return list(filter(None, map(str.strip, parts)))


def is_narration(sentence: str) -> bool:
    """Whether the sentence only says what the model is about to do."""
    plain = _plain(sentence)
    return len(plain) <= _LONGEST_ACKNOWLEDGEMENT and bool(
        re.match(_NARRATION, plain) or plain.endswith((":", "...", "\u2026"))
    )


def is_sign_off(sentence: str) -> bool:
    """Whether the sentence only says that something was saved, or offers more help."""
    return len(sentence) <= _LONGEST_ACKNOWLEDGEMENT and re.search(_SIGN_OFF, _plain(sentence)) is not None


def is_silence(text: str) -> bool:
    lines = _plain(text).splitlines() or [""]
    # In bold or in a list, the plain words "silent" and "no reply" are part of a report.
    first, last = (re.sub(r"[*`]{0,3}(\[silent\]|no_reply)[*`]{0,3}", r"\1", lines[at].strip()) for at in (0, -1))
    ends_a_remark = last.endswith((". [silent]", "! [silent]")) and not re.match(r"[*`]*(\d+[.)]|[-*•]) ", last)
    return first.startswith("[silent]") or ends_a_remark or not _SILENCES.isdisjoint((first, last))


def is_code(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    stem, _, extension = name.rpartition(".")
    return extension not in _PROSE + _DATA if stem else name in _UNMARKED_CODE
