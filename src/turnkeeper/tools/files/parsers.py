"""The first syntax error in a text. A false alarm sends the model to break a good file, so in doubt there is none.

This also runs as a script, by `syntax.py`, and so imports nothing of Turnkeeper's.
"""

import json
import re
import sys

_SECONDS = 4  # of CPU, for the script

# Syntax that a later Python takes, though the one that runs Turnkeeper may not.
_NEWER_PYTHON = (
    r"^\s*type\s+\w+\s*[=\[]|\b(def|class)\s+\w+\s*\[|^\s*except\b[^(\n]*,.*:|^\s*lazy\s+(import|from)\b"
    r"""|^(?:[^"'\n]|"[^"\n]*"|'[^'\n]*')*\b(?i:t|rt|tr)["']"""  # a t-string, and not a string that ends in t
    r"""|(?<![\w"'])(?i:f|rf|fr)(?P<quote>["']).*\{([^}\n]*((?P=quote)|\\).*\}|[^}"'\n]*$|[^}\n]*[(\[,]$)"""
)
_NEWER_MESSAGE = r"f-string expression part cannot include|unpacking cannot be used in"
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_TEMPLATE = r"(?m)^\s*(\{\{|<%)|\{%"


def first_error(language: str, text: str) -> str:
    """Where and what the error is, or nothing."""
    parsers = {"Python": _python, "JSON": _json, "JSONC": _commented_json, "TOML": _toml, "YAML": _yaml}
    try:
        return parsers[language](text)
    except (RecursionError, MemoryError, ValueError):  # The parser has met a limit of its own.
        return ""


def without_comments(text: str) -> str:
    """JSON with its comments blanked, so that positions stay."""

    def blanked(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' or found[1] == "" else re.sub(".", " ", found[0])

    return re.sub(rf"{_JSON_STRING}|//.*|/\*(?s:.*?)(\*/|\Z)", blanked, text)


def _python(text: str) -> str:
    allows_top_level_await = 0x2000  # ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, without the time to import it
    try:
        compile(text, "", "exec", allows_top_level_await, dont_inherit=True)
    except SyntaxError as error:
        first = error.lineno or 1
        lines = "\n".join(line[:1000] for line in text.split("\n")[first - 1 : max(error.end_lineno or 0, first)])
        is_newer = re.search(_NEWER_PYTHON, lines, re.MULTILINE) or re.search(_NEWER_MESSAGE, error.msg)
        if isinstance(error, IndentationError) or not is_newer:
            return f"line {first}: {error.msg.removesuffix('?')}"
    return ""


def _json(text: str) -> str:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        is_a_template = "{%" in re.sub(_JSON_STRING, "", text)
        return "" if is_a_template else f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
    return ""


def _commented_json(text: str) -> str:
    text = re.sub(rf"({_JSON_STRING})|,(?=\s*+[\]}}])", lambda found: found[1] or " ", without_comments(text))
    return _json(text) if text.strip() else ""


def _toml(text: str) -> str:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        import tomlkit  # It is slower, but knows TOML 1.1.

        try:
            tomlkit.parse(text)
        except tomlkit.exceptions.TOMLKitError:
            problem, _, where = str(error).removesuffix(")").rpartition(" (at ")
            return f"{where.replace('end of document', 'the end')}: {problem}"
    return ""


def _yaml(text: str) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        # Events build no values, so tags need no meaning and aliases are never expanded. This parser wrongly refuses
        # tabs between values and at the end of a line.
        for _ in YAML(typ="safe", pure=True).parse(re.sub(r"(?<=\S)[ \t]+", lambda run: " " * len(run[0]), text)):
            pass
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = "".join(text.split("\n")[mark.line : mark.line + 1])
        is_tolerated = "tag handle" in str(error.problem) or re.fullmatch(r"\s+(#.*)?", line)  # by some other parsers
        if not (is_tolerated or re.search(_TEMPLATE, text) or re.search(r"(?<!\$)\{\{", line)):
            began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            return f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}{began}"
    except (YAMLError, AssertionError):  # It asserts that it knows the document's version of YAML.
        pass
    return ""


def new_error(language: str, before: str, after: str) -> str:
    """The error in `after`, unless `before` had one too. An empty `before` stands for a new file."""
    error = first_error(language, after)
    return "" if error and before.strip() and first_error(language, before) else error


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (_SECONDS, _SECONDS))
    import_path, *task = json.loads(sys.stdin.buffer.read())
    sys.path += import_path
    print(json.dumps(new_error(*task)))
