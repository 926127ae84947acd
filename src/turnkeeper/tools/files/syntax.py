"""Tells the model of a syntax error that it has just brought into a file."""

import json
import re
import subprocess
import sys
from pathlib import PurePath

from turnkeeper.core.text import one_line
from turnkeeper.tools.files import parsers

_LANGUAGES = {
    "Python": (".py", ".pyi", ".pyw"),
    "JSON": (".json", ".ipynb"),
    "JSONC": (".jsonc",),
    "TOML": (".toml",),
    "YAML": (".yaml", ".yml"),
}
# Programs that read these files allow comments and trailing commas.
_MAY_HAVE_COMMENTS = (
    r"/(\.vscode|\.devcontainer|\.?zed|User)/"
    r"|/\.?([tj]sconfig|eslintrc|babelrc|devcontainer|appsettings|tslint|typedoc|deno|turbo)[.-][^/]*$"
)
_NEVER_HAS_COMMENTS = ("package.json", "composer.json")
_LONGEST = 2_000_000  # characters
_SHORT = 4000  # characters that are parsed quickly, whatever they are
_SECONDS = 5


def syntax_warning(path: str, before: str, after: str) -> str:
    """A sentence, or nothing if the text parses, did not parse before, or takes too long to parse. This blocks."""
    language = _dialect(path, before, after)
    if language is None or not after.strip() or max(len(before), len(after)) > _LONGEST:
        return ""
    # Python's compiler holds the interpreter's lock and prints warnings, so it never runs in this process.
    is_quick = language != "Python" and max(len(before), len(after)) <= _SHORT
    error = (parsers.new_error if is_quick else _in_a_child)(language, before, after)
    return error and f"The file was saved, but has a {language} syntax error at {one_line(error, 300)}."


def language_of(path: str, text: str) -> str | None:
    suffix = PurePath(path).suffix.lower()
    if not suffix and re.match(r"#!.{0,100}\bpython3", text):
        return "Python"
    return next((name for name, suffixes in _LANGUAGES.items() if suffix in suffixes), None)


def _dialect(path: str, before: str, after: str) -> str | None:
    language = language_of(path, after)
    if language == "JSON" and PurePath(path).name not in _NEVER_HAS_COMMENTS:
        sample = (before if before.strip() else after)[:100_000]
        if re.search(_MAY_HAVE_COMMENTS, path) or parsers.without_comments(sample) != sample:
            return "JSONC"
    return language


def _in_a_child(language: str, before: str, after: str) -> str:
    task = json.dumps([[entry for entry in sys.path if entry.startswith("/")], language, before, after])
    command = [sys.executable, "-I", "-S", parsers.__file__]
    try:
        done = subprocess.run(command, input=task, capture_output=True, text=True, timeout=_SECONDS, check=True)
    except (subprocess.SubprocessError, OSError):
        return ""
    return str(json.loads(done.stdout))
