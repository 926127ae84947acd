"""Distinguishing a mistyped profile from the name of a model.

Clients send some model's name by default, and that gets the default agent. A mistyped profile must not, since the
profile may be there to allow less.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable

DEFAULT_MODEL = "turnkeeper"

_LONGEST_NAME = 200
_FAMILIES = (
    "gpt|chatgpt|o(?=\\d)|codex|claude|gemini|gemma|grok|llama|codellama|mistral|mixtral|ministral|codestral|devstral"
    "|qwen|deepseek|kimi|glm|minimax|phi|command|hermes|sonar|nova|granite"
)
_TIERS = "oss|audio|realtime|opus|sonnet|haiku|pro|flash|large|medium|small|mini|lite|chat|coder|code|reasoner|agent|r"
# A family, followed by nothing, a version or a tier: llama, gpt-4o, kimi-k2, claude-sonnet-4.
_MODEL_NAME = re.compile(rf"(meta-)?({_FAMILIES})($|:|[- ]?[a-z]?\d|-({_TIERS})\b)")
_MODEL_WORD = f"meta|{_FAMILIES}|{_TIERS}|nano|turbo|instruct|preview|latest"


def profile_meant(model: str, profiles: Iterable[str]) -> str | None:
    """Return the profile of which `model` is probably a typo, if any. `model` is not the exact name of a profile."""
    if model == DEFAULT_MODEL:
        return None
    name = _folded(model[:_LONGEST_NAME])
    near = [(distance, profile) for profile in profiles if (distance := _distance(name, _folded(profile))) is not None]
    return min(near, key=lambda one: (one[0], -len(one[1])))[1] if near else None


def _distance(name: str, profile: str) -> float | None:
    """Roughly how many typos separate the two names, or None if they are unrelated."""
    wanted, unqualified = _letters(profile), name.rpartition("/")[2].strip()
    if not wanted or not _letters(name):
        return None
    if wanted in (_letters(name), _letters(unqualified), _letters(unqualified.removesuffix(":latest"))):
        return 0
    # Another version is another model, and gpt-4o-mini is not the profile "mini". But llama3-safe is no model.
    may_be_the_profile = _MODEL_NAME.match(profile) and not (_is_all_model(profile) or _is_all_model(unqualified))
    if _MODEL_NAME.match(unqualified) and not may_be_the_profile:
        return _typos(_letters(unqualified), wanted) if _versions(unqualified) == _versions(profile) else None
    found: list[float | None] = [_typos(_letters(name), wanted)]
    for part in _parts(name):  # as in turnkeeper/NAME and NAME:latest
        typos = _typos(part, wanted) if len(wanted) > 3 or part in (wanted, _letters(unqualified)) else None
        found.append(None if typos is None else typos + 0.5)
    return min((one for one in found if one is not None), default=3 if _overlaps(name, profile) else None)


def _is_all_model(name: str) -> bool:
    return all(re.fullmatch(_MODEL_WORD, word) for word in re.findall(r"[^\W\d_]{2,}", name))


def _overlaps(name: str, profile: str) -> bool:
    """Whether the name is a beginning or a part of the profile, or the profile with more stuck to it."""
    given, wanted = _letters(name), _letters(profile)
    is_cut_short = len(given) >= 3 and (wanted.startswith(given) or given in _parts(profile))
    return is_cut_short or (len(wanted) >= 4 and (given.startswith(wanted) or given.endswith(wanted)))


def _typos(given: str, wanted: str) -> int | None:
    allowed = 2 if len(wanted) >= 7 else 1 if set(given) & set(wanted) else 0
    return next((count for count in range(allowed + 1) if _is_within(given, wanted, count)), None)


def _is_within(one: str, other: str, edits: int) -> bool:
    """An edit adds, drops or changes a letter, or swaps two neighbours."""
    if one == other or not edits or abs(len(one) - len(other)) > edits:
        return one == other
    alike = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))
    one, other = one[alike:], other[alike:]
    edited = [(one[1:], other), (one, other[1:]), (one[1:], other[1:]), (one[1:2] + one[:1] + one[2:], other)]
    return any(_is_within(left, right, edits - 1) for left, right in edited)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _letters(name: str) -> str:
    return "".join(_words(name))


def _parts(name: str) -> set[str]:
    """Each run of neighbouring words, without its separators."""
    words = _words(name)
    return {"".join(words[start:end]) for start, end in itertools.combinations(range(len(words) + 1), 2)}


def _versions(name: str) -> list[str]:
    return re.findall(r"\d[^\W_]*", name)
