"""`allow` and `deny`: commands that the settings name by their leading words."""

import re
import shlex
from typing import Literal

from turnkeeper.sandbox.settings import wrong_entry

Verdict = Literal["yes", "maybe", "no"]
_END = "\0end"  # stands for the `$` that closes an exact `allow` entry. No program can be given such a word.


def words_of(key: str, entries: tuple[str, ...]) -> list[list[str]]:
    """Split each entry of the setting `key` into words. Raises ConfigError, which names the invalid entry."""
    lists = []
    for entry in entries:
        command = entry.removesuffix(" $") if key == "allow" else entry
        unquoted = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", command)
        try:
            words = shlex.split(command)
        except ValueError:
            raise wrong_entry(key, entry, "Close its quotes.") from None
        if not words or not entry.isprintable() or re.search(r"[;&|<>()$`]", unquoted):
            raise wrong_entry(key, entry, 'Write the leading words of one command, as in "git status".')
        if re.search(r"[*?]", unquoted):
            raise wrong_entry(key, entry, "Leave the pattern out: an entry covers whatever follows its words.")
        lists.append(words if command == entry else [*words, _END])
    return lists


def is_allowed(words: list[str], allowed: list[list[str]], *, has_input: bool) -> bool:
    """No exact entry covers a command that has input, since a shell or a database would run that input."""
    call = words if has_input else [*words, _END]
    return any(call[: len(entry)] == entry for entry in allowed)


def is_denied(call: list[str], entry: list[str], unknown: str) -> Verdict:
    """Whether `call` matches a deny entry, ignoring its folder and other options: `/bin/git -C web push` is `git push`.

    `unknown` marks text that is only known when the command runs.
    """
    name, *arguments = call
    if name != entry[0].rpartition("/")[2]:
        return "no"
    options = [word for word in entry[1:] if word.startswith("-")]
    operands = [word for word in entry[1:] if not word.startswith("-")]
    if _leads(operands, arguments, None) and all(_has(option, arguments) for option in options):
        return "yes"
    return "maybe" if any(unknown in word for word in arguments) and _leads(operands, arguments, unknown) else "no"


def _leads(operands: list[str], arguments: list[str], unknown: str | None) -> bool:
    """Whether `arguments` begin with `operands`, skipping options and words that may be their values."""
    matched, before = 0, ""
    for word in arguments:
        if matched == len(operands):
            break
        is_a_value = before.startswith("-") and "=" not in before
        if word == operands[matched]:
            matched += 1
        elif unknown and unknown in word and not (is_a_value and len(before) == 2):
            return True
        elif not (word.startswith("-") or is_a_value):
            return False
        before = word
    return matched == len(operands)


def _has(option: str, arguments: list[str]) -> bool:
    """Whether `arguments` contain `option`. -rf also matches -fr and -r -f."""
    letters = {letter for word in arguments if re.fullmatch(r"-[A-Za-z]+", word) for letter in word[1:]}
    is_a_cluster = bool(re.fullmatch(r"-[A-Za-z]+", option)) and set(option[1:]) <= letters
    return is_a_cluster or any(option in (word, word.partition("=")[0]) for word in arguments)
